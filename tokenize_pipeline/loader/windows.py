"""Windows of any length and stride, cut when they are read, so that overlap costs no disk."""

import functools
from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.loader.split import PublishedSplit
from tokenize_pipeline.packing.strategies import window_counts
from tokenize_pipeline.store.arrays import offsets

# The windows are counted for each block of documents. A look-up counts those of one block again.
BLOCK_DOCUMENTS = 512


@dataclass
class Windows:
    source: PublishedSplit
    size: int
    stride: int
    across_documents: bool
    drop_short: bool

    @property
    def row_count(self) -> int:
        return int(self._block_firsts[-1])

    def row(self, number: int) -> tuple[np.ndarray, list[int]]:
        _, cuts = self._cuts(number)
        return self.source.ids(cuts[0], cuts[-1]), np.diff(cuts).tolist()

    def start_of(self, number: int) -> int:
        return self._cuts(number)[1][0]

    def pieces(self, number: int) -> list[tuple[int, int, int]]:
        first, cuts = self._cuts(number)
        starts = cuts[:-1] - self.source.document_bounds[first : first + len(cuts) - 1]
        places = map(self.source.table_row, range(first, first + len(starts)))
        return list(zip(places, starts.tolist(), np.diff(cuts).tolist(), strict=True))

    def _counts(self, lengths: np.ndarray) -> np.ndarray:
        counts = np.full(len(lengths), not self.drop_short, np.int64)
        if len(long := np.flatnonzero(lengths >= self.size)):
            full = (lengths[long] - self.size) // self.stride + 1
            counts[long] = full if self.drop_short else window_counts(lengths[long], self.size, self.stride)
        return counts

    @functools.cached_property
    def _block_firsts(self) -> np.ndarray:
        """The number of each block's first window, and then the total."""
        if self.across_documents:
            tokens = self.source.batch.facts.tokens
            return offsets(self._counts(np.array([tokens] * bool(tokens), np.int64)))
        firsts, documents, windows = [], 0, 0
        for lengths in self.source.length_chunks():
            found = windows + offsets(self._counts(lengths))
            firsts.append(found[:-1][-documents % BLOCK_DOCUMENTS :: BLOCK_DOCUMENTS].copy())
            documents, windows = documents + len(lengths), int(found[-1])
        return np.concatenate([*firsts, [windows]])

    def _cuts(self, number: int) -> tuple[int, list[int]]:
        """The window's first document; and its start, the ends of the documents inside it, and its end."""
        bounds = self.source.document_bounds
        if self.across_documents:
            start = number * self.stride
            end, first = min(start + self.size, int(bounds[-1])), int(bounds.searchsorted(start, "right")) - 1
            return first, [start, *bounds[first + 1 : bounds.searchsorted(end)].tolist(), end]
        block = int(self._block_firsts.searchsorted(number, "right")) - 1
        own = bounds[block * BLOCK_DOCUMENTS : (block + 1) * BLOCK_DOCUMENTS + 1]
        firsts = self._block_firsts[block] + offsets(self._counts(np.diff(own)))
        document = int(firsts.searchsorted(number, "right")) - 1
        start = int(own[document] + (number - firsts[document]) * self.stride)
        return block * BLOCK_DOCUMENTS + document, [start, min(start + self.size, int(own[document + 1]))]
