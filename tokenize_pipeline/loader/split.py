"""One batch of one split of a version, as a single run of ids. It maps what is on disk, and holds no table."""

import bisect
import functools
import itertools
import mmap
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats import get_format
from tokenize_pipeline.formats.base import IGNORED_LABEL, Block
from tokenize_pipeline.publishing.manifest import SplitBatch, VersionManifest
from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sink import FileFacts

if TYPE_CHECKING:
    from tokenize_pipeline.formats.tables import TableReader

_CHUNK_DOCUMENTS = 1 << 16
# Of each kind of file. With default settings, that is half a terabyte of shards.
_keep_open = functools.lru_cache(maxsize=2048)
Runs = tuple[list[np.ndarray], list[int]]  # Arrays that follow each other, and where each starts.


class _LocalFile(Location):
    def mapped(self) -> Any:
        """Python's own map holds a file descriptor, and a large corpus has more shards than a process has of those."""
        import pyarrow as pa

        with pa.memory_map(self.url) as file:
            return file.read_buffer()


@dataclass(frozen=True)
class _File:
    place: Location
    facts: FileFacts

    def __hash__(self) -> int:
        return hash(self.place.url)  # It is looked up for every row.

    def checked(self) -> Location:
        entry = self.place.stat()
        if entry is None or entry.size != self.facts.bytes:
            raise PipelineError(
                f"{self.place} is missing or cut short. `tokenize-pipeline verify` says how to build it again."
            )
        return _LocalFile(self.place.url) if self.place.is_local and entry.size else self.place


def _runs(blocks: list[np.ndarray]) -> Runs:
    return blocks, list(itertools.accumulate(map(len, blocks), initial=0))


@_keep_open
def _open_shard(format: str, file: _File, id_type: str, tokenizer: Location) -> Runs:
    return _runs(get_format(format).read(file.checked(), np.dtype(id_type), tokenizer))


@_keep_open
def _open_rows(format: str, file: _File, id_type: str) -> tuple[list[Block], list[int]]:
    read_rows = get_format(format).read_rows
    assert read_rows
    blocks = read_rows(file.checked(), np.dtype(id_type))
    return blocks, list(itertools.accumulate((len(block.row_bounds) - 1 for block in blocks), initial=0))


@_keep_open
def _open_labels(format: str, file: _File) -> Runs:
    read_labels = get_format(format).read_labels
    assert read_labels
    return _runs(read_labels(file.checked()))


@_keep_open
def _open_index(file: _File) -> np.ndarray:
    return np.frombuffer(file.checked().mapped(), "<i8")


@functools.lru_cache(maxsize=16)
def _open_table(file: _File) -> "TableReader":
    from tokenize_pipeline.formats.tables import TableReader

    return TableReader(file.checked())


class PublishedSplit:
    def __init__(
        self, version: Location, manifest: VersionManifest, split: str, format: str, batch: SplitBatch
    ) -> None:
        self.version, self.manifest, self.split, self.format, self.batch = version, manifest, split, format, batch
        self.holds_rows = get_format(format).holds_rows
        self._files: dict[str, _File] = {}
        self._tokenizer = version / "tokenizer"
        shards = batch.facts.formats[format]
        self._shards = [self._file(f"{format}/{shard.file}") for shard in shards]
        self._first_tokens = list(itertools.accumulate((shard.tokens for shard in shards), initial=0))
        self._first_rows = list(itertools.accumulate((shard.rows for shard in shards), initial=0))
        self._index = self._file(batch.names.index) if f"{split}/{batch.names.index}" in manifest.files else None

    def __reduce__(self) -> tuple[object, ...]:
        return PublishedSplit, (self.version, self.manifest, self.split, self.format, self.batch)

    @property
    def row_count(self) -> int:
        return self._first_rows[-1]

    @property
    def keeps_stream(self) -> bool:
        """Whether its ids are the documents end to end, with nothing moved, repeated, dropped or put between."""
        counts, strategy = self.batch.facts, self.manifest.packing["strategy"]
        changed = (
            counts.overlap or counts.dropped or (counts.padding and strategy != "concat") or strategy == "best_fit"
        )
        return not self.holds_rows or not changed

    @property
    def document_bounds(self) -> np.ndarray:
        """Where each document that has a token starts, and then the end."""
        return _open_index(self._index) if self._index else self._made_index

    def length_chunks(self) -> Iterator[np.ndarray]:
        """The lengths of those documents. They are read and not mapped, so that they do not stay in memory."""
        if self._index is None:
            yield from (lengths[lengths > 0] for lengths in self._table_lengths())
            return
        for start in range(0, self._index.facts.bytes - 8, 8 * _CHUNK_DOCUMENTS):
            yield np.diff(np.frombuffer(self._index.place.read(start, start + 8 * _CHUNK_DOCUMENTS + 8), "<i8"))

    def row(self, number: int) -> tuple[np.ndarray, list[int]]:
        """Its ids, and the lengths of the documents in it."""
        if not self.holds_rows:
            start, end = self.document_bounds[number : number + 2].tolist()
            return self.ids(start, end), [end - start]
        _, _, block, own = self._find_row(number)
        start, end = block.row_bounds[own : own + 2].tolist()
        first, last = block.piece_bounds[own : own + 2].tolist()
        return block.ids[start:end].astype(np.int64), block.piece_lengths[first:last].tolist()

    def start_of(self, number: int) -> int:
        """Where a row starts among the ids."""
        if not self.holds_rows:
            return int(self.document_bounds[number])
        shard, position, block, own = self._find_row(number)
        return self._first_tokens[shard] + self._open_ids(shard)[1][position] + int(block.row_bounds[own])

    def _find_row(self, number: int) -> tuple[int, int, Block, int]:
        """Its shard, its block's position there, the block, and its own number in the block."""
        shard = bisect.bisect_right(self._first_rows, number) - 1
        blocks, firsts = _open_rows(self.format, self._shards[shard], self.manifest.id_type)
        number -= self._first_rows[shard]
        position = bisect.bisect_right(firsts, number) - 1
        return shard, position, blocks[position], number - firsts[position]

    def ids(self, start: int, end: int) -> np.ndarray:
        """A copy, as int64."""
        return self._read(self._open_ids, start, end)

    def labels(self, start: int, ids: np.ndarray) -> np.ndarray:
        """For the ids that lie at `start`, in a version that has labels."""
        found = self._read(self._open_labels, start, start + len(ids))
        return found if self.holds_rows else np.where(found, ids, IGNORED_LABEL)

    def _open_ids(self, shard: int) -> Runs:
        return _open_shard(self.format, self._shards[shard], self.manifest.id_type, self._tokenizer)

    def _open_labels(self, shard: int) -> Runs:
        return _open_labels(self.format, self._labels[shard])

    @functools.cached_property
    def _labels(self) -> list[_File]:
        labels_file = get_format(self.format).labels_file
        return [self._file(f"{self.format}/{labels_file(shard.place.name)}") for shard in self._shards]

    def _read(self, open_shard: Callable[[int], Runs], start: int, end: int) -> np.ndarray:
        out = np.empty(end - start, np.int64)
        position = start
        while position < end:
            shard = bisect.bisect_right(self._first_tokens, position) - 1
            blocks, bounds = open_shard(shard)
            within = position - self._first_tokens[shard]
            block = bisect.bisect_right(bounds, within) - 1
            found = blocks[block][within - bounds[block] :][: end - position]
            out[position - start : position - start + len(found)] = found
            position += len(found)
        return out

    def pieces(self, number: int) -> list[tuple[int, int, int]]:
        """For each piece of a row: its document's place in the batch's table, its start there, and its length."""
        if not self.holds_rows:
            return [(self.table_row(number), 0, int(np.diff(self.document_bounds[number : number + 2])[0]))]
        found = _open_table(self._file(self.batch.names.pieces)).rows_with(self.batch.first_row + number)
        return [(piece["document"] - self.batch.first_document, piece["start"], piece["length"]) for piece in found]

    def document(self, place: int) -> dict[str, Any]:
        """Its row in the table."""
        return _open_table(self._file(self.batch.names.documents)).row(place)

    def table_row(self, number: int) -> int:
        """The place in the table of one of the documents that have a token. Few tables have any other."""
        if len(self.document_bounds) - 1 == self.batch.facts.documents:
            return number
        first = 0
        for lengths in self._table_lengths():
            if number < len(filled := np.flatnonzero(lengths)):
                break
            first, number = first + len(lengths), number - len(filled)
        return first + int(filled[number])

    def _file(self, name: str) -> _File:
        if name not in self._files:
            self._files[name] = _File(self.version / self.split / name, self.manifest.files[f"{self.split}/{name}"])
        return self._files[name]

    def _table_lengths(self) -> Iterator[np.ndarray]:
        from tokenize_pipeline.formats.tables import number_chunks

        return (lengths for [lengths] in number_chunks(self._file(self.batch.names.documents).checked(), "length"))

    @functools.cached_property
    def _made_index(self) -> np.ndarray:
        """For a version that has none, as in format 1. A large one goes to a temporary file."""
        if self.batch.facts.documents <= _CHUNK_DOCUMENTS:
            return offsets(np.concatenate(list(self.length_chunks())))
        with tempfile.TemporaryFile() as file:
            end = 0
            for lengths in self.length_chunks():
                bounds = end + offsets(lengths)
                end = int(bounds[-1])
                file.write(bounds[:-1].data)
            file.write(np.int64(end).tobytes())
            file.flush()
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.int64)
