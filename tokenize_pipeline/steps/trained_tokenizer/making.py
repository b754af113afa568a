"""Training, loading and saving a tokenizer. Training runs on a worker."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from tokenizers import Tokenizer

from tokenize_pipeline.config import Config
from tokenize_pipeline.config.tokenizer import Tokenizer as Settings
from tokenize_pipeline.corpus.files import SourceFile
from tokenize_pipeline.corpus.sampling import read_sample
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats import get_formats
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.sampled_corpus.step import Sample
from tokenize_pipeline.steps.trained_tokenizer.fit import check_fit
from tokenize_pipeline.steps.trained_tokenizer.keys import folder_key, origin_of
from tokenize_pipeline.store.keys import checksum, hash_value
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sink import FileFacts
from tokenize_pipeline.store.tokenizer_folders import (
    NEW_TOKENS,
    SENTENCEPIECE_MODEL,
    TokenizerInfo,
    read_folder,
    write_folder,
)
from tokenize_pipeline.tokenizer import redress as redressing
from tokenize_pipeline.tokenizer.blank import blank_vocabulary
from tokenize_pipeline.tokenizer.encode import choose_engine
from tokenize_pipeline.tokenizer.export import check_forms, saved_files
from tokenize_pipeline.tokenizer.extend import check_extendable, extend_vocabulary
from tokenize_pipeline.tokenizer.load import load_vocabulary, open_vocabulary, set_roles
from tokenize_pipeline.tokenizer.origin import TokenizerOrigin
from tokenize_pipeline.tokenizer.sentencepiece_model import differences
from tokenize_pipeline.tokenizer.train import smallest_vocabulary, train_vocabulary
from tokenize_pipeline.tokenizer.vocabulary import Vocabulary, identity, is_lossless, template_roles

# Training takes about this many times as long as encoding the same bytes.
_TRAINING_COST = 4

Result = TypeVar("Result")


class Training(NamedTuple):
    config: Config
    base: Vocabulary | None  # The tokenizer to extend.
    vocab_size: int
    sample_file: Location
    sample_bytes: int
    store: Location


def vocabulary_size(config: Config, origin: TokenizerOrigin | None) -> int:
    return open_vocabulary(origin).tokenizer.get_vocab_size() if origin else int(config.tokenizer.training.vocab_size)


def smallest_size(config: Config, origin: TokenizerOrigin | None) -> int:
    """The ids that are taken before anything is learned."""
    if base := _base(config, origin):
        return base.id_count
    return smallest_vocabulary(config.tokenizer, blank_vocabulary(config.tokenizer).tokenizer.get_vocab_size())


def _base(config: Config, origin: TokenizerOrigin | None) -> Vocabulary | None:
    if not (origin and config.tokenizer.extend):
        return None
    base = _load(origin, config.tokenizer)
    check_extendable(base.spec, origin.name)
    return base


def check_training(config: Config, origin: TokenizerOrigin | None, files: list[SourceFile], packs: bool) -> None:
    """Refuse what could not work, before any text is read."""
    start = _base(config, origin) or _checked_blank(config, origin, files)
    check_forms(start.spec, config.tokenizer)
    if packs:
        check_fit(config, describe(start, config))


def _checked_blank(config: Config, origin: TokenizerOrigin | None, files: list[SourceFile]) -> Vocabulary:
    if arrays := next((file for file in files if file.options.traits.holds_ids), None):
        raise PipelineError(
            f"{arrays.location} holds ids, which a newly trained vocabulary would misread. "
            "Set `tokenizer.load` to the tokenizer that made them."
        )
    if (size := vocabulary_size(config, origin)) < (smallest := smallest_size(config, origin)):
        raise PipelineError(
            f"`tokenizer.train.vocab_size` is {size}, but the bytes and special tokens take {smallest}. Raise it."
        )
    blank = blank_vocabulary(config.tokenizer)
    blank.tokenizer.add_tokens(list(config.tokenizer.added_tokens))
    return blank


def run_training(
    work: Callable[[Training], Result], run: Run, group: str, sample: Sample, vocab_size: int | None = None
) -> Result:
    assert sample.facts and sample.file
    config, origin = run.config, origin_of(run.config, group)
    base, extend = _base(config, origin), config.tokenizer.extend
    size = vocab_size or (base.id_count + extend.tokens if base and extend else vocabulary_size(config, origin))
    task = Training(config, base, size, sample.file, sample.facts.bytes, run.project.tokenizers)
    advance = run.journal.start(f"Training {group}".strip(), None)
    [result] = run.workers.all(work, [task], sample.facts.bytes * _TRAINING_COST, wide=True)
    advance(1)
    return result


def learn(task: Training) -> Vocabulary:
    settings, texts = task.config.tokenizer, functools.partial(read_sample, task.sample_file)
    whole = not task.config.sample.has_default_size
    if task.base and settings.extend:
        least = max(1, settings.extend.min_frequency)
        return extend_vocabulary(task.base, task.vocab_size, least, texts, task.sample_bytes, whole)
    return train_vocabulary(settings, task.vocab_size, texts, task.sample_bytes, whole)


def train(task: Training) -> tuple[TokenizerInfo, list[str]]:
    vocabulary = learn(task)
    return save(vocabulary, describe(vocabulary, task.config), task.config, task.store), vocabulary.notes


def load(origin: TokenizerOrigin, config: Config, store: Location) -> tuple[TokenizerInfo, list[str]]:
    vocabulary = _load(origin, config.tokenizer)
    return save(vocabulary, describe(vocabulary, config), config, store), vocabulary.notes


def _load(origin: TokenizerOrigin, settings: Settings) -> Vocabulary:
    before = origin.fingerprint()
    vocabulary = load_vocabulary(origin, settings)
    if origin.fingerprint() != before:
        raise PipelineError(f"The tokenizer {origin.name} changed while it was being read. Run again.")
    return vocabulary


def reopen(folder: Location) -> Vocabulary:
    if (info := read_folder(folder)) is None:
        raise PipelineError(f"{folder} was changed during the run. Run again.")
    attachments = {name: (folder / name).read() for name in (SENTENCEPIECE_MODEL, NEW_TOKENS) if name in info.files}
    return Vocabulary(
        Tokenizer.from_buffer((folder / "tokenizer.json").read()), info.roles, info.extras, [], attachments
    )


def remake(
    folder: Location, info: TokenizerInfo, config: Config, group: str, redress: bool
) -> tuple[Vocabulary, TokenizerInfo]:
    """A saved tokenizer, in the forms that the config now asks for. Nothing is written."""
    old = reopen(folder)
    if redress and (base := _base(config, origin_of(config, group))):
        set_roles(new := reopen(folder), base.roles)
    else:
        new = redressing.redress(old, config.tokenizer) if redress else old
    is_same = (new.text, new.roles, new.extras) == (old.text, old.roles, old.extras)
    return new, describe(new, config, info.content if is_same else None)


def save(vocabulary: Vocabulary, info: TokenizerInfo, config: Config, store: Location) -> TokenizerInfo:
    check_forms(vocabulary.spec, config.tokenizer)
    return write_folder(store / info.key, info, saved_files(vocabulary, config.tokenizer.save, config.chat_template))


def describe(vocabulary: Vocabulary, config: Config, content: str | None = None) -> TokenizerInfo:
    spec, tokens, text = vocabulary.spec, vocabulary.tokenizer.get_vocab(), vocabulary.text.encode()
    if not tokens or max(tokens.values()) >= 2**31:
        raise PipelineError("The tokenizer has no tokens, or an id that no format can hold. Check its files.")
    attached, model = vocabulary.attachments, vocabulary.attachments.get(SENTENCEPIECE_MODEL)
    content = content or hash_value(
        [checksum(text), vocabulary.roles, vocabulary.extras, *map(checksum, attached.values())]
    )
    engines = [choose_engine(spec, parse_special_tokens, model) for parse_special_tokens in (False, True)]
    return TokenizerInfo(
        identity=hash_value([identity(spec), checksum(model)]) if model and differences(model) else identity(spec),
        vocab_size=len(tokens),
        largest_id=max(tokens.values()),
        roles=vocabulary.roles,
        role_ids=vocabulary.role_ids(),
        key=folder_key(content, config),
        content=content,
        extras=vocabulary.extras,
        template_adds_bos="bos_token" in template_roles(vocabulary.tokenizer),
        lossless=is_lossless(spec, tokens),
        engines=engines,
        files={"tokenizer.json": FileFacts.of(text)} | {name: FileFacts.of(data) for name, data in attached.items()},
        **{f"unfit_for_{format.name}": format.why_unfit(tokens) for format in get_formats() if format.why_unfit},
    )
