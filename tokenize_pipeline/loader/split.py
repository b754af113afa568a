"""One split of one version, as a single run of ids with an index over it."""

import bisect
import functools
import itertools

import numpy as np

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats import get_format
from tokenize_pipeline.formats.tables import DOCUMENTS, PIECES, read_numbers
from tokenize_pipeline.packing.layout import Layout
from tokenize_pipeline.packing.strategies import whole_documents
from tokenize_pipeline.publishing.manifest import VersionManifest
from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline.store.location import Location


# Each map holds a file descriptor, and a large corpus has more shards than a process may keep open.
@functools.lru_cache(maxsize=256)
def _open_shard(
    format: str, file: Location, size: int, _checksum: str, id_type: str, tokenizer: Location
) -> tuple[list[np.ndarray], list[int]]:
    entry = file.stat()
    if entry is None or entry.size != size:
        raise PipelineError(f"{file} is missing or cut short. `tokenize-pipeline verify` says how to rebuild it.")
    blocks = get_format(format).read(file, np.dtype(id_type), tokenizer)
    return blocks, list(itertools.accumulate(map(len, blocks), initial=0))


class PublishedSplit:
    def __init__(self, version: Location, manifest: VersionManifest, split: str, format: str) -> None:
        self.version, self.manifest, self.split, self.format = version, manifest, split, format
        self._shards = manifest.splits[split].formats[format]
        self._shard_bounds = list(itertools.accumulate((shard.tokens for shard in self._shards), initial=0))
        self.packing = manifest.packing

    def __reduce__(self) -> tuple[object, ...]:
        return PublishedSplit, (self.version, self.manifest, self.split, self.format)

    @property
    def row_count(self) -> int:
        return sum(shard.rows for shard in self._shards)

    @property
    def keeps_stream(self) -> bool:
        """Whether its ids are the documents end to end, with nothing moved, repeated, dropped or put between."""
        counts = self.manifest.splits[self.split]
        padded_inside = counts.padding and self.packing["strategy"] != "concat"
        changed = counts.overlap or counts.dropped or padded_inside or self.packing["strategy"] == "best_fit"
        return not get_format(self.format).holds_rows or not changed

    @functools.cached_property
    def document_bounds(self) -> np.ndarray:
        return offsets(read_numbers(self.version / self.split / DOCUMENTS, "length")[0])

    @functools.cached_property
    def layout(self) -> Layout:
        if not get_format(self.format).holds_rows:
            return whole_documents(np.diff(self.document_bounds))
        rows, *pieces = read_numbers(self.version / self.split / PIECES, "row", "document", "start", "length")
        pad_to = self.packing["sequence_length"] if self.packing["remainder"] == "pad" else 0
        return Layout(pieces[0], pieces[1], pieces[2], offsets(np.bincount(rows)), pad_to=pad_to)

    @functools.cached_property
    def _row_bounds(self) -> np.ndarray:
        return offsets(np.maximum(self.layout.filled, self.layout.pad_to))

    def row(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Its ids, and the lengths of the documents in it."""
        first, last = self.layout.rows[number : number + 2]
        return self.ids(*self._row_bounds[number : number + 2].tolist()), self.layout.lengths[first:last]

    def ids(self, start: int, end: int) -> np.ndarray:
        """A copy, as int64."""
        out = np.empty(end - start, np.int64)
        position = start
        while position < end:
            shard = bisect.bisect_right(self._shard_bounds, position) - 1
            blocks, bounds = self._shard(shard)
            within = position - self._shard_bounds[shard]
            block = bisect.bisect_right(bounds, within) - 1
            found = blocks[block][within - bounds[block] :][: end - position]
            out[position - start : position - start + len(found)] = found
            position += len(found)
        return out

    def _shard(self, number: int) -> tuple[list[np.ndarray], list[int]]:
        name = f"{self.split}/{self.format}/{self._shards[number].file}"
        facts, id_type = self.manifest.files[name], self.manifest.id_type
        return _open_shard(
            self.format, self.version / name, facts.bytes, facts.xxh3_128, id_type, self.version / "tokenizer"
        )
