"""Reading ranges of ids from many files in any order, with memory for one window of them."""

import os
from collections.abc import Iterator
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
    """Range i is the ids [starts[i], starts[i] + lengths[i]) of the file places[files[i]]."""

    places: list[Location]
    files: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    def __getitem__(self, chosen: slice | np.ndarray) -> "Ranges":
        """With only the places that it uses, since it travels to a worker."""
        files = self.files[chosen]
        used = np.bincount(files) > 0
        renumbered = (np.cumsum(used) - 1).astype(np.min_scalar_type(used.sum()))[files]
        places = [self.places[n] for n in np.flatnonzero(used)]
        return Ranges(places, renumbered, self.starts[chosen], self.lengths[chosen])

    def by_file(self) -> Iterator[tuple[Location, np.ndarray]]:
        order = np.argsort(self.files, kind="stable")
        order = order[self.lengths[order] > 0]
        for members in np.split(order, np.flatnonzero(np.diff(self.files[order])) + 1):
            if len(members):
                yield self.places[self.files[members[0]]], members


def gather(source: Ranges, out: np.ndarray, targets: np.ndarray) -> None:
    """Copy each range into `out`, at its target."""
    width = out.itemsize
    for place, members in source.by_file():
        starts, lengths = source.starts[members], source.lengths[members]
        first, last = int(starts.min()), int((starts + lengths).max())
        scattered = last - first > min(4 * WINDOW_TOKENS, 4 * TOKENS_PER_CALL * len(members))
        if place.is_local and (scattered or lengths.sum() > TOKENS_PER_CALL * len(members)):
            complete = _read_each(place.url, out, targets[members] * width, starts * width, lengths * width)
        else:
            data = place.read(first * width, last * width)
            if complete := len(data) == (last - first) * width:
                copy_ranges(np.frombuffer(data, out.dtype), starts - first, lengths, out, targets[members])
        if not complete:
            raise PipelineError(f"{place} was cut short while it was being read. Run again to rebuild it.")


def _read_each(path: str, out: np.ndarray, targets: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> bool:
    # Not a memory map, whose pages would count as the worker's memory.
    view, read = memoryview(out).cast("B"), os.preadv  # type: ignore[arg-type]
    with open(path, "rb", buffering=0) as file:
        descriptor = file.fileno()
        spans = zip(targets.tolist(), (targets + sizes).tolist(), starts.tolist(), strict=True)
        return sum([read(descriptor, [view[begin:end]], start) for begin, end, start in spans]) == sizes.sum()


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


def write_ranges(task: tuple[Ranges, np.dtype, Location]) -> None:
    """Write the ranges end to end into one file."""
    source, id_type, target = task
    bounds = offsets(source.lengths)
    out = np.empty(bounds[-1], id_type)
    gather(source, out, bounds[:-1])
    with target.create() as sink:
        sink.write(out.data)
