"""Windows of any length and stride, cut when they are read, so that overlap costs no disk."""

import functools
from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.loader.split import PublishedSplit
from tokenize_pipeline.packing.strategies import window_counts
from tokenize_pipeline.store.arrays import offsets


@dataclass
class Windows:
    source: PublishedSplit
    size: int
    stride: int
    across_documents: bool
    drop_short: bool

    def __reduce__(self) -> tuple[object, ...]:
        return Windows, (self.source, self.size, self.stride, self.across_documents, self.drop_short)

    @functools.cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        """The stretches that no window leaves, and the number of each one's first window."""
        bounds = self.source.document_bounds[[0, -1]] if self.across_documents else self.source.document_bounds
        lengths = np.diff(bounds)
        full = np.maximum((lengths - self.size) // self.stride + 1, 0)
        return bounds, offsets(full if self.drop_short else window_counts(lengths, self.size, self.stride))

    @property
    def row_count(self) -> int:
        return int(self._index[1][-1])

    def row(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        bounds, firsts = self._index
        stretch = int(firsts.searchsorted(number, "right")) - 1
        start = int(bounds[stretch] + (number - firsts[stretch]) * self.stride)
        end = min(start + self.size, int(bounds[stretch + 1]))
        documents = self.source.document_bounds
        inside = documents[documents.searchsorted(start, "right") : documents.searchsorted(end)]
        lengths = np.diff([start, *inside.tolist(), end])
        return self.source.ids(start, end), lengths[lengths > 0]
