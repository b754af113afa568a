"""The packing strategies. With documents a, b and c of 5, 2 and 3 tokens, and rows of 4:

    concat     aaaa abbc cc
    chunk      aaaa a bb ccc
    best_fit   aaaa bb ccca
    documents  aaaaa bb ccc

No row and no piece is empty.
"""

import bisect
import dataclasses
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from tokenize_pipeline.packing.layout import Layout, Pieces, finish
from tokenize_pipeline.store.arrays import offsets

if TYPE_CHECKING:
    from tokenize_pipeline.config.models import Packing

# The rows that are laid out at a time, where one document can give very many.
MOST_ROWS = 1 << 18


def lay_out(
    lengths: np.ndarray, settings: "Packing", segment_ends: np.ndarray | None = None, before: int = 0, after: int = 0
) -> Iterator[Pieces]:
    """The rows of one bucket of documents, some at a time.

    `segment_ends` is for `sentences`: where a row may end, counted through all the documents. `before` and `after` are
    the tokens of the other buckets, with which `concat` shares its first and last row.
    """
    size = settings.sequence_length
    match settings.strategy:
        case "concat":
            layouts = concat(lengths, size, before, after)
        case "chunk":
            layouts = chunk(lengths, size, settings.stride or size, MOST_ROWS)
        case "best_fit":
            layouts = iter([best_fit(lengths, size)])
        case "sentences":
            assert segment_ends is not None
            layouts = iter([sentences(lengths, size, segment_ends)])
        case "documents":
            layouts = iter([whole_documents(lengths)])
    return (finish(layout, size, settings.remainder, len(lengths)) for layout in layouts)


def whole_documents(lengths: np.ndarray) -> Layout:
    documents = np.flatnonzero(lengths)
    return Layout(documents, np.zeros_like(documents), lengths[documents], np.arange(len(documents) + 1))


def concat(lengths: np.ndarray, size: int, before: int, after: int) -> Iterator[Layout]:
    """The documents -1 and `len(lengths)` are the other buckets' shares of the first and last row."""
    tail = min(after, -(before + int(lengths.sum())) % size)
    bounds = offsets(np.concatenate([[before % size], lengths, [tail]]))
    for start in range(0, bounds[-1], MOST_ROWS * size):
        end = min(start + MOST_ROWS * size, bounds[-1])
        layout = _cut_stream(bounds, np.arange(start, end, size), start, end)
        yield dataclasses.replace(layout, documents=layout.documents - 1)


def _cut_stream(bounds: np.ndarray, row_starts: np.ndarray, start: int, end: int) -> Layout:
    """Lay the documents end to end, and from `start` to `end` begin a row at each of the given positions."""
    inside = bounds[bounds.searchsorted(start) : bounds.searchsorted(end)]
    cuts = np.sort(np.concatenate([inside, row_starts, [end]]), kind="stable")
    cuts = cuts[np.diff(cuts, prepend=-1) > 0]
    documents = np.searchsorted(bounds, cuts[:-1], "right") - 1
    rows = np.searchsorted(cuts, np.append(row_starts, end))
    return Layout(documents, cuts[:-1] - bounds[documents], np.diff(cuts), rows)


def window_counts(lengths: np.ndarray, size: int, stride: int) -> np.ndarray:
    """Windows start every `stride` tokens, until one reaches the end of the document."""
    return np.minimum(-(-np.maximum(lengths - size, 0) // stride) + 1, -(-lengths // stride))


def chunk(lengths: np.ndarray, size: int, stride: int, most_rows: int) -> Iterator[Layout]:
    firsts = offsets(window_counts(lengths, size, stride))
    for first in range(0, max(1, firsts[-1]), most_rows):
        windows = np.arange(first, min(first + most_rows, firsts[-1]))
        documents = firsts.searchsorted(windows, "right") - 1
        starts = (windows - firsts[documents]) * stride
        sizes = np.minimum(lengths[documents] - starts, size)
        yield Layout(documents, starts, sizes, np.arange(len(windows) + 1), (starts > 0) * (size - stride))


def best_fit(lengths: np.ndarray, size: int) -> Layout:
    """Best-fit decreasing. A document longer than a row gives full rows, and its tail is packed like any other."""
    [pieces] = chunk(lengths, size, size, sys.maxsize)
    by_size = np.argsort(-pieces.lengths, kind="stable")
    # Each row is named for its largest piece, which keeps rows in the documents' order and not by size.
    leaders = _best_fit_leaders(by_size.tolist(), pieces.lengths[by_size].tolist(), size)
    order = by_size[np.argsort(leaders, kind="stable")]
    rows = np.append(np.flatnonzero(np.diff(np.sort(leaders), prepend=-1)), len(order))
    return Layout(pieces.documents[order], pieces.starts[order], pieces.lengths[order], rows)


def _best_fit_leaders(pieces: list[int], lengths: list[int], size: int) -> np.ndarray:
    gaps: list[int] = []  # The distinct amounts of room left, sorted.
    rows_by_gap: dict[int, list[int]] = {}
    leaders = []
    for piece, length in zip(pieces, lengths, strict=True):
        place = bisect.bisect_left(gaps, length)
        if place == len(gaps):
            leader, gap = piece, size
        else:
            gap = gaps[place]
            leader = rows_by_gap[gap].pop()
            if not rows_by_gap[gap]:
                del rows_by_gap[gap], gaps[place]
        leaders.append(leader)
        if gap := gap - length:
            if gap not in rows_by_gap:
                bisect.insort(gaps, gap)
            rows_by_gap.setdefault(gap, []).append(leader)
    return np.array(leaders, np.int64)


def sentences(lengths: np.ndarray, size: int, segment_ends: np.ndarray) -> Layout:
    """A row takes the whole sentences of one document that fit. A longer one is cut, and its tail starts a row."""
    bounds = offsets(lengths)
    places = np.sort(np.concatenate([bounds, segment_ends]), kind="stable")
    starts, ends = bounds[:-1][lengths > 0], bounds[1:][lengths > 0]
    row_starts = [starts]
    while len(starts):  # Each round lays one more row of every document that is not finished.
        unfinished = ends - starts > size
        starts, ends = starts[unfinished], ends[unfinished]
        fitting = places[np.searchsorted(places, starts + size, "right") - 1]
        starts = np.where(fitting > starts, fitting, starts + size)
        row_starts.append(starts)
    return _cut_stream(bounds, np.sort(np.concatenate(row_starts)), 0, bounds[-1])
