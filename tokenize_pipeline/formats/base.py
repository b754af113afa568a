"""What every output format takes and gives."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tokenize_pipeline.formats.instructions import Instructions
from tokenize_pipeline.formats.published import PublishedData
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sink import FileFacts, Sink

if TYPE_CHECKING:
    import numpy as np

IGNORED_LABEL = -100
Files = dict[str, FileFacts]  # By name.


@dataclass(frozen=True)
class Block:
    """Some rows of a shard. For a stream format, each row is a document."""

    ids: np.ndarray
    row_bounds: np.ndarray  # In tokens.
    piece_lengths: np.ndarray
    piece_bounds: np.ndarray  # In pieces.
    first_row: int = 0
    first_token: int = 0
    ends_document: np.ndarray | None = None  # For each row, where no row mixes documents.
    files: np.ndarray | None = None  # For each piece: a position in the shard's `file_names`.
    records: np.ndarray | None = None
    trained: np.ndarray | None = None  # For each token, where there are labels.


@dataclass
class Shard:
    folder: Location
    number: int
    count: int | None  # None where later batches may add more.
    id_type: np.dtype
    rows: int
    tokens: int  # With padding.
    tokenizer: Location  # Where it is published, at one path for all languages that share it.
    tokenizer_name: str | None = None  # What to call it instead.
    eos_id: int | None = None  # If one ends each document.
    is_continuous: bool = False  # Whether the rows are the documents end to end.
    has_labels: bool = False
    file_names: Sequence[str] = ()  # For a format that `needs_origins`.
    files: Files = field(default_factory=dict)
    token_counts: np.ndarray | None = None

    @property
    def stem(self) -> str:
        return f"shard_{self.number:05d}"

    def write(self, name: str, content: bytes) -> None:
        self.files[name] = (self.folder / name).write(content, durable=True)

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[Sink]:
        with (self.folder / name).create(durable=True) as sink:
            yield sink
        self.files[name] = sink.facts


@dataclass(frozen=True)
class AllShards:
    """Of one split, in one format."""

    files: Files
    id_type: np.dtype
    tokenizer: Location
    token_counts: np.ndarray | None
    has_labels: bool = False


@dataclass(frozen=True)
class Format:
    name: str
    default_shard_bytes: int
    # Writes the shard's files, and returns the name of the one that holds the ids.
    write: Callable[[Shard, Iterator[Block]], str]
    # That file's ids, in order, given their type and the tokenizer's folder.
    read: Callable[[Location, np.dtype, Location], list[np.ndarray]]
    # For each of its trainers. The data has something to train on.
    instructions: Callable[[PublishedData], list[Instructions]]
    # Files that describe all the shards of a split.
    finish: Callable[[AllShards], dict[str, bytes]] = lambda _: {}
    # The rows of a file that can be mapped, with the lengths of their pieces.
    read_rows: Callable[[Location, np.dtype], list[Block]] | None = None
    # For a format that can hold a loss mask. It gives each token's label or, in a stream, whether it is trained.
    read_labels: Callable[[Location], list[np.ndarray]] | None = None
    labels_file: Callable[[str], str] = lambda name: name  # Given the file of the ids.
    # Given a shard's number and the count: how the names of its files start.
    stem: Callable[[int, int | None], str] = lambda number, _: f"shard_{number:05d}"
    holds_rows: bool = False  # Packed rows. Otherwise it is a stream of whole documents.
    is_mapped: bool = False  # Its ids can be read in place, so `TokenDataset` opens it.
    needs_origins: bool = False
    has_blend: bool = False
    hub_files: str | None = None  # A glob of its shards, where `datasets.load_dataset` and the Hub read them.
    text_bytes_per_token: int | None = None  # A rough figure, where tokens are spelled out.
    max_shard_bytes: int | None = None
    appended_eos: int | None = None  # The id that its trainer adds by itself, and the writer so leaves out.
    # Why it cannot hold a vocabulary, given each token's id.
    why_unfit: Callable[[dict[str, int]], str | None] | None = None
    # Where a shard names its tokenizer: given the folder, the shard and a name, that file and its new content.
    rename_tokenizer: Callable[[Location, str, str], tuple[str, bytes]] | None = None

    def shard_size(self, wanted: int | str | None) -> int | str:
        """The size at which to cut: a number of rows, or bytes as in "1000B"."""
        if isinstance(wanted, int):
            return wanted
        size = int(wanted.removesuffix("B")) if wanted else self.default_shard_bytes
        if self.max_shard_bytes:
            # A last shard of under half the size joins the one before it.
            size = min(size, self.max_shard_bytes * 2 // 3)
        return f"{size}B"


def flat_reader(header_bytes: int) -> Callable[[Location, np.dtype, Location], list[np.ndarray]]:
    def read(file: Location, id_type: np.dtype, _: Location) -> list[np.ndarray]:
        import numpy as np

        return [np.frombuffer(file.mapped(), id_type, offset=header_bytes)]

    return read
