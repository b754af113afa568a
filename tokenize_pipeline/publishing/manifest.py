"""What a version says of itself."""

import functools
import itertools
from dataclasses import dataclass, field
from typing import Any

from tokenize_pipeline.formats.published import ShardFacts
from tokenize_pipeline.names import PACKED_SHARDS, RAW_CORPUS
from tokenize_pipeline.store.counts import ChatCounts, RowCounts, VersionCounts, totals
from tokenize_pipeline.store.sink import FileFacts
from tokenize_pipeline.store.tokenizer_folders import KeptTokenizer, TokenizerFacts

MANIFEST = "manifest.json"
SOURCES = "sources.json"
REJECTED = "rejected.jsonl"
CONTAMINATION = "contamination.parquet"
DOCUMENTS = "documents.parquet"
PIECES = "pieces.parquet"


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
class SplitFacts(RowCounts):
    documents: int
    tokens: int
    formats: dict[str, list[ShardFacts]]

    def __add__(self, other: "SplitFacts") -> "SplitFacts":
        formats = {name: self.formats.get(name, []) + shards for name, shards in other.formats.items()}
        counts = totals(RowCounts, [self, other])
        return SplitFacts(self.documents + other.documents, self.tokens + other.tokens, formats, **counts)


@dataclass(frozen=True)
class BatchSplit(RowCounts):
    documents: int
    tokens: int
    shards: dict[str, int]  # How many, in each format.


@dataclass(frozen=True)
class Batch:
    """Files that were shuffled and packed together. Without `packing.append`, a version is one batch."""

    key: str  # Of its files and the settings.
    context: str  # Of what else decides which of its documents are dropped.
    dropped: str  # A digest of those.
    files: list[str]  # Empty for the only batch.
    counts: VersionCounts | None  # A mixture counts only as a whole.
    splits: dict[str, BatchSplit]
    source: str | None = None  # In a mixture, each source's held-out text is a batch.


@dataclass(frozen=True)
class BatchFiles:
    """The names of a batch's tables and index, in a split's folder."""

    number: int
    is_open_ended: bool  # With `append`, each table is a folder with a file for each batch.

    @property
    def documents(self) -> str:
        return self._table(DOCUMENTS)

    @property
    def pieces(self) -> str:
        return self._table(PIECES)

    @property
    def index(self) -> str:
        return f"index/{self.number:05d}.offsets"

    def token_counts(self, format: str) -> str:
        return f"index/{self.number:05d}.{format}-counts"

    def _table(self, name: str) -> str:
        return f"{name}/{self.number:05d}.parquet" if self.is_open_ended else name


@dataclass(frozen=True)
class SplitBatch:
    """One batch's share of a split."""

    id: str  # Equal ids mean equal rows.
    names: BatchFiles
    facts: SplitFacts
    first_row: int
    first_document: int
    source: str | None = None


@dataclass(frozen=True)
class Stratum:
    """One language of one component of a mixture, with its training tokens."""

    component: str
    source: str
    language: str
    available: int
    taken: int


@dataclass(frozen=True)
class Keys:
    raw_corpus: str
    trained_tokenizer: str
    tokenized_documents: str
    held_out_copies: str = ""  # A digest of the texts that were left out of training for being held out.
    layout: str = ""  # Of the settings that shape a batch.
    matches: str = ""  # A digest of the runs of words that its training files share with held-out text.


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
    batches: list[Batch] = field(default_factory=list)  # None are listed in format 1, which also has no index.
    chat: ChatCounts | None = None
    strata: list[Stratum] = field(default_factory=list)  # A mixture's.

    def batches_of(self, split: str) -> dict[int, SplitBatch]:
        """Those that have documents in it, by their number."""
        whole = self.splits[split]
        if not self.batches:
            return {0: SplitBatch(self.key, BatchFiles(0, False), whole, 0, 0)}
        found, rows, documents, shards = {}, 0, 0, {name: iter(listed) for name, listed in whole.formats.items()}
        for number, batch in enumerate(self.batches):
            if own := batch.splits.get(split):
                formats = {name: list(itertools.islice(shards[name], count)) for name, count in own.shards.items()}
                facts = SplitFacts(own.documents, own.tokens, formats, **totals(RowCounts, [own]))
                names = BatchFiles(number, bool(self.packing.get("append") or self.strata))
                found[number] = SplitBatch(batch.key + batch.dropped, names, facts, rows, documents, batch.source)
                rows, documents = rows + own.rows, documents + own.documents
        return found

    @functools.cached_property
    def endings(self) -> dict[str, list[str]]:
        """For each file's path up to the first dot in its name, what follows. So it lists the files of a shard."""
        found: dict[str, list[str]] = {}
        for path in self.files:
            folder, _, name = path.rpartition("/")
            stem, _, ending = name.partition(".")
            found.setdefault(f"{folder}/{stem}", []).append(ending)
        return found

    @property
    def packing(self) -> dict[str, Any]:
        return self.settings[PACKED_SHARDS]["packing"]

    @property
    def has_labels(self) -> bool:
        return "chat" in self.settings[PACKED_SHARDS]

    @property
    def has_max_files(self) -> bool:
        return any(source["max_files"] for source in self.settings[RAW_CORPUS]["sources"])

    @property
    def bytes(self) -> int:
        return sum(facts.bytes for facts in self.files.values())
