"""An external sort of ids, for when reading each document from its part would be slow.

That is so on an object store, for very short documents, and for all but long ones once the page cache is outgrown.
Each pass copies the ids once, in long reads, into runs that are in output order. A shard then reads a few
long ranges.
"""

import itertools

import numpy as np

from tokenize_pipeline.compute.workers import Workers
from tokenize_pipeline.store import gather
from tokenize_pipeline.store.arrays import cut_points, offsets
from tokenize_pipeline.store.gather import Ranges
from tokenize_pipeline.store.location import Location

MOST_RUNS = 64
PAGE_CACHE_TOKENS = 2 * 10**9
_TOKENS_PER_DISK_READ = 8192


def regroup(workers: Workers, source: Ranges, part_tokens: np.ndarray, id_type: np.dtype, scratch: Location) -> Ranges:
    """The same ranges, in the same order, in files from which any window of them is cheap to read."""
    total, count = int(source.lengths.sum()), len(source.lengths)
    worth_a_read = gather.TOKENS_PER_CALL if total <= PAGE_CACHE_TOKENS else _TOKENS_PER_DISK_READ
    direct = scratch.is_local and total >= worth_a_read * count
    if direct or part_tokens.sum() <= gather.WINDOW_TOKENS:
        return source
    runs = (offsets(part_tokens)[source.files] + source.starts) // gather.WINDOW_TOKENS
    if (np.diff(runs) >= 0).all() and total * 2 > part_tokens.sum():  # Not shuffled.
        return source
    level = 0
    while True:
        source = _sort_runs(workers, source, runs, id_type, scratch / str(level))
        if level:
            (scratch / str(level - 1)).remove()
        if runs.max(initial=0) < MOST_RUNS:
            return source
        runs, level = runs // MOST_RUNS, level + 1


def _sort_runs(workers: Workers, source: Ranges, runs: np.ndarray, id_type: np.dtype, folder: Location) -> Ranges:
    order = np.argsort(runs.astype(np.min_scalar_type(runs.max(initial=0))), kind="stable")
    bounds = offsets(source.lengths[order])
    # No file holds two runs, so a sparse selection never reads a long stretch for a few documents.
    edges = [0, *(np.flatnonzero(np.diff(runs[order])) + 1).tolist(), len(order)]
    cuts = [0] + [
        first + cut
        for first, last in itertools.pairwise(edges)
        for cut in cut_points(bounds[first : last + 1], 2 * gather.WINDOW_TOKENS)[1:]
    ]
    places = [folder / str(number) for number in range(len(cuts) - 1)]
    tasks = ((source[order[a:b]], id_type, place) for a, b, place in zip(cuts, cuts[1:], places, strict=False))
    workers.all(gather.write_ranges, tasks, float(bounds[-1]))
    files, starts = np.empty(len(order), np.int32), np.empty(len(order), np.int64)
    files[order] = np.repeat(np.arange(len(places), dtype=np.int32), np.diff(cuts))
    starts[order] = bounds[:-1] - np.repeat(bounds[cuts[:-1]], np.diff(cuts))
    return Ranges(places, files, starts, source.lengths)
