"""Rows made of pieces of documents."""

from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline.store.counts import RowCounts


@dataclass(frozen=True)
class Layout:
    """Piece i is the tokens [starts[i], starts[i] + lengths[i]) of a framed document.

    Row r is the pieces [rows[r], rows[r + 1]).
    """

    documents: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    rows: np.ndarray
    repeated: np.ndarray | None = None  # How many of a piece's tokens the piece before it holds too.


@dataclass(frozen=True)
class Pieces:
    """A layout as it is written."""

    documents: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    row_lengths: np.ndarray  # For a piece that starts a row, that row's length with its padding. Otherwise 0.
    counts: RowCounts


def finish(layout: Layout, size: int, remainder: str, documents: int) -> Pieces:
    """Drop or pad the short rows.

    Pieces of documents outside `range(documents)` stand for what the neighbouring buckets put into a shared row.
    They are left out, and a row is counted where it starts.
    """
    filled = np.diff(offsets(layout.lengths)[layout.rows])
    is_own = (layout.documents >= 0) & (layout.documents < documents)
    is_kept = filled >= size if remainder == "drop" else np.ones(len(filled), bool)
    written = is_own & np.repeat(is_kept, np.diff(layout.rows))
    counted = written[layout.rows[:-1]]
    row_lengths = np.zeros(len(is_own), np.int64)
    row_lengths[layout.rows[:-1]] = np.maximum(filled, size) if remainder == "pad" else filled
    repeated = np.zeros_like(layout.lengths) if layout.repeated is None else layout.repeated
    room = int(np.maximum(filled[counted], size).sum())
    counts = RowCounts(
        rows=int(counted.sum()),
        padding=room - int(filled[counted].sum()) if remainder == "pad" else 0,
        overlap=int(repeated[written].sum()),
        dropped=int((layout.lengths - repeated)[is_own & ~written].sum()),
        room=room,
    )
    return Pieces(
        layout.documents[written], layout.starts[written], layout.lengths[written], row_lengths[written], counts
    )
