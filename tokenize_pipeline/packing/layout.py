"""Rows made of pieces of documents."""

from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.store.arrays import offsets, ranges


@dataclass(frozen=True)
class Layout:
    """Piece i is the tokens [starts[i], starts[i] + lengths[i]) of a framed document.

    Row r is the pieces [rows[r], rows[r + 1]), and then padding up to `pad_to`.
    """

    documents: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    rows: np.ndarray
    repeated: np.ndarray | None = None  # How many of a piece's tokens the piece before it holds too.
    pad_to: int = 0
    dropped: int = 0

    @property
    def row_count(self) -> int:
        return len(self.rows) - 1

    @property
    def filled(self) -> np.ndarray:
        """The tokens in each row, without padding."""
        return np.diff(offsets(self.lengths)[self.rows])

    @property
    def overlap(self) -> int:
        return 0 if self.repeated is None else int(self.repeated.sum())

    def keep_rows(self, kept: np.ndarray) -> "Layout":
        """The given rows, in the given order. The tokens that only the others held count as dropped."""
        counts = np.diff(self.rows)[kept]
        pieces = ranges(self.rows[kept], counts)
        fresh = self.lengths if self.repeated is None else self.lengths - self.repeated
        return Layout(
            self.documents[pieces],
            self.starts[pieces],
            self.lengths[pieces],
            offsets(counts),
            None if self.repeated is None else self.repeated[pieces],
            self.pad_to,
            self.dropped + int(fresh.sum() - fresh[pieces].sum()),
        )
