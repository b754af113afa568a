"""What a version says of itself."""

from dataclasses import dataclass
from typing import Any

from tokenize_pipeline.names import PACKED_SHARDS, RAW_CORPUS
from tokenize_pipeline.store.counts import RowCounts, VersionCounts
from tokenize_pipeline.store.sink import FileFacts
from tokenize_pipeline.store.tokenizer_folders import KeptTokenizer, TokenizerFacts

MANIFEST = "manifest.json"
SOURCES = "sources.json"
REJECTED = "rejected.jsonl"


@dataclass(frozen=True)
class SourceDigests:
    files: dict[str, str]


@dataclass(frozen=True)
class Frame:
    """What goes around each document: BOS before it; EOS and the suffix after it."""

    before: list[int]
    after: list[int]
    end_of_text: str | None = None  # Written in place of an EOS that ends a chat turn.


@dataclass(frozen=True)
class ShardFacts:
    file: str
    rows: int
    tokens: int


@dataclass(frozen=True)
class SplitFacts(RowCounts):
    documents: int
    tokens: int
    formats: dict[str, list[ShardFacts]]


@dataclass(frozen=True)
class Keys:
    raw_corpus: str
    trained_tokenizer: str
    tokenized_documents: str
    held_out_copies: str = ""  # A digest of the texts that were left out of training for being held out.


@dataclass(frozen=True)
class VersionManifest:
    language: str
    version: str
    key: str
    keys: Keys
    engine: str
    formats: list[str]
    id_type: str
    tokenizer: TokenizerFacts
    tokenizer_origin: KeptTokenizer
    settings: dict[str, dict[str, Any]]  # By step, as in the config.
    frame: Frame
    counts: VersionCounts
    splits: dict[str, SplitFacts]
    files: dict[str, FileFacts]

    @property
    def packing(self) -> dict[str, Any]:
        return self.settings[PACKED_SHARDS]["packing"]

    @property
    def has_max_files(self) -> bool:
        return any(source["max_files"] for source in self.settings[RAW_CORPUS]["sources"])

    @property
    def bytes(self) -> int:
        return sum(facts.bytes for facts in self.files.values())
