"""Making a tokenizer's folder, and opening one for encoding."""

import threading
from typing import TYPE_CHECKING, NamedTuple

from tokenizers import Tokenizer

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats import get_formats
from tokenize_pipeline.names import REFERENCE_ENGINE
from tokenize_pipeline.store.keys import checksum, hash_value
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import Manifest
from tokenize_pipeline.store.tokenizer_folders import folder_key, write_folder
from tokenize_pipeline.tokenizer.encode import Encoder, choose_engine
from tokenize_pipeline.tokenizer.vocabulary import Vocabulary, identity, is_lossless, template_roles

if TYPE_CHECKING:
    from tokenize_pipeline.config.tokenizer import Tokenizer as Settings


class EncoderSpec(NamedTuple):
    file: Location
    checksum: str
    engine: str
    parse_special_tokens: bool
    largest_id: int


_open: dict[EncoderSpec, Encoder] = {}
_open_lock = threading.Lock()


def open_encoders(specs: set[EncoderSpec]) -> dict[EncoderSpec, Encoder]:
    """Encoders outlive the unit that opened them, so their word caches stay warm across files and languages."""
    with _open_lock:
        for unused in set(_open) - specs:
            del _open[unused]
        for spec in specs - set(_open):
            text = spec.file.read()
            if checksum(text) != spec.checksum:
                raise PipelineError(f"{spec.file} was changed during the run. Run again to rebuild it.")
            _open[spec] = Encoder(text, spec.engine, spec.parse_special_tokens)
        return dict(_open)


def open_decoder(spec: EncoderSpec) -> Tokenizer:
    """A worker that has not encoded need not load the fast engine for this."""
    spec = spec if spec in _open else spec._replace(engine=REFERENCE_ENGINE)
    return open_encoders({spec})[spec].reference


def train(task: tuple["Settings", int, Location, Manifest, Location]) -> tuple[Manifest, list[str]]:
    from tokenize_pipeline.corpus.sampling import read_sample
    from tokenize_pipeline.tokenizer.train import train_vocabulary

    settings, vocab_size, sample_file, sample, shelf = task
    size = sum(language["bytes"] for language in sample["languages"].values())
    vocabulary = train_vocabulary(settings, vocab_size, lambda: read_sample(sample_file), size)
    return save(vocabulary, settings, shelf), vocabulary.notes


def reopen(folder: Location, record: Manifest) -> Vocabulary:
    return Vocabulary(Tokenizer.from_buffer((folder / "tokenizer.json").read()), record["roles"], record["extras"])


def save(vocabulary: Vocabulary, settings: "Settings", shelf: Location, content: str | None = None) -> Manifest:
    """Write the folder, and return the record that describes it. `content` is known for a reopened tokenizer."""
    from tokenize_pipeline.tokenizer.export import check_forms, saved_files

    check_forms(vocabulary.spec, settings)
    content = content or hash_value([checksum(vocabulary.text.encode()), vocabulary.roles, vocabulary.extras])
    key = folder_key(content, settings.save.model_dump())
    record = {"key": key, "content": content, "extras": vocabulary.extras, **describe(vocabulary)}
    return write_folder(shelf / key, record, saved_files(vocabulary, settings.save))


def describe(vocabulary: Vocabulary) -> Manifest:
    spec, tokens = vocabulary.spec, vocabulary.tokenizer.get_vocab()
    if not tokens or max(tokens.values()) >= 2**31:
        raise PipelineError("The tokenizer has no tokens, or an id that no format can hold. Check its files.")
    return {
        "identity": identity(spec),
        "vocab_size": len(tokens),
        "largest_id": max(tokens.values()),
        "roles": vocabulary.roles,
        "role_ids": vocabulary.role_ids(),
        "template_adds_bos": "bos_token" in template_roles(vocabulary.tokenizer),
        "lossless": is_lossless(spec, tokens),
        **{f"unfit_for_{one.name}": one.why_unfit(tokens) for one in get_formats() if one.why_unfit},
        # Without, and with, `parse_special_tokens`.
        "engines": [choose_engine(spec, False), choose_engine(spec, True)],
    }
