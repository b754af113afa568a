"""Training, loading and saving a tokenizer. Training runs on a worker."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from tokenizers import Tokenizer

from tokenize_pipeline.config import Config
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
from tokenize_pipeline.store.tokenizer_folders import TokenizerInfo, read_folder, write_folder
from tokenize_pipeline.tokenizer import redress as redressing
from tokenize_pipeline.tokenizer.blank import blank_vocabulary
from tokenize_pipeline.tokenizer.encode import choose_engine
from tokenize_pipeline.tokenizer.export import check_forms, saved_files
from tokenize_pipeline.tokenizer.load import load_vocabulary, open_vocabulary
from tokenize_pipeline.tokenizer.origin import TokenizerOrigin
from tokenize_pipeline.tokenizer.train import smallest_vocabulary, train_vocabulary
from tokenize_pipeline.tokenizer.vocabulary import Vocabulary, identity, is_lossless, template_roles

# Training takes about this many times as long as encoding the same bytes.
_TRAINING_COST = 4

Result = TypeVar("Result")


class Training(NamedTuple):
    config: Config
    vocab_size: int
    sample_file: Location
    sample_bytes: int
    store: Location


def vocabulary_size(config: Config, origin: TokenizerOrigin | None) -> int:
    return open_vocabulary(origin).tokenizer.get_vocab_size() if origin else int(config.tokenizer.training.vocab_size)


def smallest_size(config: Config, origin: TokenizerOrigin | None) -> int:
    """The ids that are taken before anything is learned."""
    return smallest_vocabulary(config.tokenizer, blank_vocabulary(config.tokenizer).tokenizer.get_vocab_size())


def check_training(config: Config, origin: TokenizerOrigin | None, files: list[SourceFile], packs: bool) -> None:
    """Refuse what could not work, before any text is read."""
    if arrays := next((file for file in files if file.options.traits.holds_ids), None):
        raise PipelineError(
            f"{arrays.location} holds ids, which a newly trained vocabulary would misread. "
            "Set `tokenizer.load` to the tokenizer that made them."
        )
    settings, size = config.tokenizer, vocabulary_size(config, origin)
    blank = blank_vocabulary(settings)
    if size < (smallest := smallest_size(config, origin)):
        raise PipelineError(
            f"`tokenizer.train.vocab_size` is {size}, but the bytes and special tokens take {smallest}."
        )
    blank.tokenizer.add_tokens(list(settings.added_tokens))
    check_forms(blank.spec, settings)
    if packs:
        check_fit(config, describe(blank, config))


def run_training(
    work: Callable[[Training], Result], run: Run, group: str, sample: Sample, vocab_size: int | None = None
) -> Result:
    assert sample.facts and sample.file
    size = vocab_size or vocabulary_size(run.config, origin_of(run.config, group))
    task = Training(run.config, size, sample.file, sample.facts.bytes, run.project.tokenizers)
    advance = run.journal.start(f"Training {group}".strip(), None)
    [result] = run.workers.all(work, [task], sample.facts.bytes * _TRAINING_COST, wide=True)
    advance(1)
    return result


def learn(task: Training) -> Vocabulary:
    settings = task.config.tokenizer
    return train_vocabulary(settings, task.vocab_size, lambda: read_sample(task.sample_file), task.sample_bytes)


def train(task: Training) -> tuple[TokenizerInfo, list[str]]:
    vocabulary = learn(task)
    return save(vocabulary, describe(vocabulary, task.config), task.config, task.store), vocabulary.notes


def load(origin: TokenizerOrigin, config: Config, store: Location) -> tuple[TokenizerInfo, list[str]]:
    before = origin.fingerprint()
    vocabulary = load_vocabulary(origin, config.tokenizer)
    if origin.fingerprint() != before:
        raise PipelineError(f"The tokenizer {origin.name} changed while it was being read. Run again.")
    return save(vocabulary, describe(vocabulary, config), config, store), vocabulary.notes


def reopen(folder: Location) -> Vocabulary:
    if (info := read_folder(folder)) is None:
        raise PipelineError(f"{folder} was changed during the run. Run again.")
    return Vocabulary(Tokenizer.from_buffer((folder / "tokenizer.json").read()), info.roles, info.extras)


def remake(folder: Location, info: TokenizerInfo, config: Config, redress: bool) -> tuple[Vocabulary, TokenizerInfo]:
    """A saved tokenizer, in the forms that the config now asks for. Nothing is written."""
    old = reopen(folder)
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
    content = content or hash_value([checksum(text), vocabulary.roles, vocabulary.extras])
    return TokenizerInfo(
        identity=identity(spec),
        vocab_size=len(tokens),
        largest_id=max(tokens.values()),
        roles=vocabulary.roles,
        role_ids=vocabulary.role_ids(),
        key=folder_key(content, config),
        content=content,
        extras=vocabulary.extras,
        template_adds_bos="bos_token" in template_roles(vocabulary.tokenizer),
        lossless=is_lossless(spec, tokens),
        engines=[choose_engine(spec, False), choose_engine(spec, True)],
        files={"tokenizer.json": FileFacts.of(text)},
        **{f"unfit_for_{format.name}": format.why_unfit(tokens) for format in get_formats() if format.why_unfit},
    )
