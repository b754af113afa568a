"""Reading ranges of ids from many files in any order, with memory for one window of them."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.arrays import cut_points, offsets, ranges
from tokenize_pipeline.store.location import Location

WINDOW_TOKENS = 1 << 23
# One system call costs about as much as moving this many tokens by index.
TOKENS_PER_CALL = 256
_INDEX_TOKENS = 1 << 17


@dataclass(frozen=True)
class Ranges:
    """Range i is the ids [starts[i], starts[i] + lengths[i]) of the file place(files[i])."""

    place: Callable[[int], Location]
    files: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray


def gather(source: Ranges, out: np.ndarray, targets: np.ndarray) -> None:
    """Copy each range into `out`, at its target: from one read of a file's whole span, or by a read for each."""
    order = _by_file(source.files)
    order = order[source.lengths[order] > 0]
    if not len(order):
        return
    files, starts, targets = source.files[order], source.starts[order], targets[order]
    lengths, width = source.lengths[order].astype(np.int64), out.itemsize
    edges = np.append(0, np.flatnonzero(np.diff(files)) + 1)
    counts = np.diff(edges, append=len(order))
    firsts, lasts = np.minimum.reduceat(starts, edges), np.maximum.reduceat(starts + lengths, edges)
    scattered = lasts - firsts > np.minimum(4 * WINDOW_TOKENS, 4 * TOKENS_PER_CALL * counts)
    one_by_one = scattered | (np.add.reduceat(lengths, edges) > TOKENS_PER_CALL * counts)
    in_bytes = np.stack([targets, targets + lengths, starts], axis=1) * width
    view = memoryview(out).cast("B")  # type: ignore[arg-type]
    for file, edge, count, first, last, each in np.stack(
        [files[edges], edges, counts, firsts, lasts, one_by_one], 1
    ).tolist():
        place, own = source.place(file), slice(edge, edge + count)
        if each and place.is_local:
            complete = _read_each(place.url, view, in_bytes[own].tolist())
        else:
            data = place.read(first * width, last * width)
            if complete := len(data) == (last - first) * width:
                copy_ranges(np.frombuffer(data, out.dtype), starts[own] - first, lengths[own], out, targets[own])
        if not complete:
            raise PipelineError(f"{place} was cut short while it was being read. Run again to rebuild it.")


def _by_file(files: np.ndarray) -> np.ndarray:
    """As a stable `argsort`, which takes several times as long as sorting numbers that carry their positions."""
    packed = files.astype(np.int64) << 31 | np.arange(len(files))
    packed.sort()
    return packed & (1 << 31) - 1


def _read_each(path: str, view: memoryview, spans: list[list[int]]) -> bool:
    # Not a memory map, whose pages would count as the worker's memory.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return all(os.preadv(descriptor, [view[begin:end]], start) == end - begin for begin, end, start in spans)
    finally:
        os.close(descriptor)


def copy_ranges(
    source: np.ndarray, starts: np.ndarray, lengths: np.ndarray, out: np.ndarray, targets: np.ndarray
) -> None:
    if lengths.sum() > TOKENS_PER_CALL // 2 * len(lengths):
        for start, length, target in zip(starts.tolist(), lengths.tolist(), targets.tolist(), strict=True):
            out[target : target + length] = source[start : start + length]
        return
    cuts = cut_points(offsets(lengths), _INDEX_TOKENS)  # Few enough for the processor's cache.
    for some in map(slice, cuts, cuts[1:]):
        out[ranges(targets[some], lengths[some])] = source[ranges(starts[some], lengths[some])]
