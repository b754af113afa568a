"""What every output format takes and gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tokenize_pipeline.store.location import Location

Files = dict[str, dict[str, Any]]  # By name: the size and checksum.


@dataclass(frozen=True)
class Block:
    """Some rows of a shard. For a stream format, each row is a document."""

    ids: np.ndarray
    row_bounds: np.ndarray  # In tokens.
    piece_lengths: np.ndarray
    piece_bounds: np.ndarray  # In pieces.
    first_row: int


@dataclass
class Shard:
    folder: Location
    number: int
    count: int
    id_type: np.dtype
    row_lengths: np.ndarray  # With padding.
    tokenizer: Location  # Where it is published, at one path for all languages that share it.
    ends_document: np.ndarray | None = None  # For each row, where no row mixes documents.
    origins: tuple[list[str], np.ndarray, np.ndarray] | None = None  # File names; each row's file and record.
    files: Files = field(default_factory=dict)
    token_counts: np.ndarray | None = None

    @property
    def stem(self) -> str:
        return f"shard_{self.number:05d}"

    def write(self, name: str, content: bytes) -> None:
        self.files[name] = (self.folder / name).write(content, durable=True)

    def write_ids(self, name: str, blocks: Iterator[Block], header: bytes = b"") -> None:
        with (self.folder / name).create(durable=True) as sink:
            sink.write(header)
            for block in blocks:
                sink.write(block.ids.data)
        self.files[name] = sink.facts


@dataclass(frozen=True)
class Format:
    shard_size: str
    # Writes the shard's files, and returns the name of the one that holds the ids.
    write: Callable[[Shard, Iterator[Block]], str]
    # That file's ids, in order, given their type and the tokenizer's folder.
    read: Callable[[Location, np.dtype, Location], list[np.ndarray]]
    # Files that describe all the shards of a split.
    finish: Callable[[list[Shard]], dict[str, bytes]] = lambda _: {}
    needs_origins: bool = False


def flat_reader(header_bytes: int) -> Callable[[Location, np.dtype, Location], list[np.ndarray]]:
    return lambda file, id_type, _: [np.frombuffer(file.mapped(), id_type, offset=header_bytes)]
