"""A tokenizer's folder, with a file that describes it. The cache, the output and each version hold the same form."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from tokenize_pipeline.names import REFERENCE_ENGINE, SENTENCEPIECE_ENGINE
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import damaged_files, read_manifest, write_manifest
from tokenize_pipeline.store.sink import FileFacts

INFO = "record.json"
SENTENCEPIECE_MODEL = "sentencepiece.model"  # Where a folder has it, it decides the ids.
NEW_TOKENS = "new_tokens.json"  # Of an extended tokenizer: for each new id, the old ids that it replaces.


@dataclass(frozen=True)
class TokenizerFacts:
    identity: str  # A hash of all that decides the ids of a text. Equal identities are one vocabulary.
    vocab_size: int
    largest_id: int
    roles: dict[str, str]
    role_ids: dict[str, int]


@dataclass(frozen=True)
class TokenizerInfo(TokenizerFacts):
    key: str  # The folder's name: a hash of `content` and the saved forms.
    content: str
    extras: dict[str, Any]
    template_adds_bos: bool
    lossless: bool
    unfit_for_fairseq: str | None
    engines: list[tuple[str, str]]  # The engine and the reason for it: without, and with, `parse_special_tokens`.
    files: dict[str, FileFacts] = field(default_factory=dict)

    @property
    def sentencepiece(self) -> str | None:
        """The checksum of its SentencePiece model."""
        return self.files[SENTENCEPIECE_MODEL].xxh3_128 if SENTENCEPIECE_MODEL in self.files else None

    @property
    def reference(self) -> str:
        return SENTENCEPIECE_ENGINE if self.sentencepiece else REFERENCE_ENGINE

    @property
    def facts(self) -> TokenizerFacts:
        return TokenizerFacts(self.identity, self.vocab_size, self.largest_id, self.roles, self.role_ids)


@dataclass(frozen=True)
class LanguageSample:
    key: str
    documents: int
    bytes: int
    last_priority: float


@dataclass(frozen=True)
class SampleFacts:
    languages: dict[str, LanguageSample]

    @property
    def bytes(self) -> int:
        return sum(language.bytes for language in self.languages.values())

    @property
    def content(self) -> list[str]:
        """The same for the same texts, whatever files they were drawn from."""
        return sorted(language.key for language in self.languages.values() if language.bytes)


@dataclass(frozen=True)
class KeptTokenizer:
    """The tokenizer that an output stays with, and what it was made from."""

    settings_key: str
    content: str
    folder: str
    sample_key: str | None = None
    sample: SampleFacts | None = None  # None for one that was loaded.
    raw_keys: dict[str, str] = field(default_factory=dict)
    first_content: str | None = None  # As trained, if a role or the template has changed since.
    is_trial: bool = False  # Trained under `max_files`.
    # The corpus that it was trained on, or that a person last chose to keep it for.
    corpus_bytes: int | None = None
    accepted_languages: list[str] = field(default_factory=list)
    # The request that retrained it, and until it is published the model that it replaces.
    request_id: str | None = None
    replaces: str | None = None

    @property
    def model(self) -> str:
        """Names the training that it came from."""
        return self.first_content or self.content


def write_folder(folder: Location, info: TokenizerInfo, files: dict[str, bytes]) -> TokenizerInfo:
    written = {name: (folder / name).write(data, durable=True) for name, data in files.items()}
    return write_manifest(folder / INFO, dataclasses.replace(info, files=written), durable=True)


def read_folder(folder: Location) -> TokenizerInfo | None:
    """None unless every file is as it was written."""
    info = read_manifest(TokenizerInfo, folder / INFO)
    return info if info and not damaged_files(folder, info.files, read_all=True) else None


def copy_folder(source: Location, info: TokenizerInfo, target: Location) -> None:
    for name in [*info.files, INFO]:
        (target / name).write((source / name).read(), durable=True)


def share_folder(source: Location, info: TokenizerInfo, target: Location) -> dict[str, FileFacts]:
    """As `copy_folder`, but on a disk the bytes are stored once."""
    files = info.files | {INFO: FileFacts.of((source / INFO).read())}
    for name in files:
        (source / name).share(target / name)
    return files
