"""Which documents a mixture takes, and how often.

Each stratum gives its documents by rank, pass after pass. A component takes from its strata in turn, always from the
one that is furthest behind its share, and stops with the document that reaches its quota. So it is within one document
of that, and a larger quota takes all that a smaller one does.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokenize_pipeline.compute.workers import Workers
from tokenize_pipeline.packing.budget import Quota
from tokenize_pipeline.sharding import columns as cols
from tokenize_pipeline.sharding import job as sizes
from tokenize_pipeline.sharding.columns import Columns
from tokenize_pipeline.sharding.job import Job
from tokenize_pipeline.sharding.order import Run
from tokenize_pipeline.sharding.ranking import Ranking, bins_of
from tokenize_pipeline.sharding.selection import SelectedGroup
from tokenize_pipeline.store.arrays import cut_points, offsets, ranges
from tokenize_pipeline.store.location import Location


@dataclass(frozen=True)
class Cutoffs:
    """For each stratum, the pass and the rank of the last document that is taken, and the tokens up to its end."""

    passes: np.ndarray
    ranks: np.ndarray
    tokens: np.ndarray

    def repeats(self, ranked: Columns) -> np.ndarray:
        return np.maximum(self.passes[ranked["stratum"]] + (ranked["rank"] <= self.ranks[ranked["stratum"]]), 0)


class DrawnRun(NamedTuple):
    """What some passes take from one group."""

    place: Location
    ranks: Location
    cutoffs: Cutoffs
    passes: range
    documents: int
    tokens: int

    def load(self) -> Columns:
        ranked = cols.read(self.ranks)
        counts = np.clip(self.cutoffs.repeats(ranked) - self.passes.start, 0, len(self.passes))
        columns = cols.take(cols.read(self.place), np.repeat(ranked["position"], counts))
        # Each repeat draws its own place in the shuffle.
        return columns | {
            "copy": columns["copy"] + (ranges(self.passes.start, counts).astype(np.uint64) << np.uint64(40))
        }


class SourceRun(NamedTuple):
    """What one group has of one source in a held-out split."""

    job: Job
    place: Location
    split: int
    source: str
    documents: int
    tokens: int

    def load(self) -> Columns:
        columns = cols.read(self.place)
        is_own = np.array([file.source == self.source for file in self.job.catalog.files])[columns["file"]]
        return cols.take(columns, np.flatnonzero(is_own & (columns["split"] == self.split)))


def find_cutoffs(workers: Workers, ranking: Ranking, quotas: Sequence[Quota]) -> Cutoffs:
    """The strata are numbered through the components, each with its languages."""
    firsts = offsets(np.array([len(quota.caps) for quota in quotas])).tolist()
    windows = []  # For each stratum, the tokens between which its last document starts.
    for quota, first in zip(quotas, firsts, strict=False):
        slack = int(ranking.longest[first : first + len(quota.caps)].sum())
        lows, highs = quota.split(quota.tokens - slack), quota.split(quota.tokens)
        windows += [(math.floor(low), math.ceil(high)) for low, high in zip(lows, highs, strict=True)]
    wanted = [bins for stratum, window in enumerate(windows) for bins in _bins_in(ranking, stratum, *window)]
    collected = ranking.collect(workers, np.unique(np.concatenate(wanted)))
    cutoffs = Cutoffs(np.full(len(windows), -1), np.zeros(len(windows), np.uint64), np.zeros(len(windows), np.int64))
    for quota, first in zip(quotas, firsts, strict=False):
        turns = [_turns(ranking, collected, first + n, *windows[first + n]) for n in range(len(quota.caps))]
        for n, taken in enumerate(_take_in_turn(quota, turns, [low for low, _ in windows[first:]])):
            if taken:
                last = {name: values[taken - 1] for name, values in turns[n].items()}
                cutoffs.passes[first + n], cutoffs.ranks[first + n] = last["pass"], last["rank"]
                cutoffs.tokens[first + n] = last["start"] + last["tokens"]
    return cutoffs


def drawn_runs(workers: Workers, groups: list[SelectedGroup], ranking: Ranking, cutoffs: Cutoffs) -> list[Run]:
    tasks = zip((group.place for group in groups), ranking.places, strict=True)
    return [run for runs in workers.all(functools.partial(_group_runs, cutoffs), tasks, ranking.work) for run in runs]


def held_out_runs(workers: Workers, job: Job, groups: list[SelectedGroup]) -> dict[tuple[str, int], list[Run]]:
    """By source and split."""
    places = [group.place for group in groups if any(group.documents[1:])]
    found: dict[tuple[str, int], list[Run]] = {}
    for runs in workers.all(functools.partial(_source_runs, job), places, len(places) * sizes.BUCKET_COST / 16):
        for run in runs:
            found.setdefault((run.source, run.split), []).append(run)
    return dict(sorted(found.items()))


def _passes(available: int, low: int, high: int) -> range:
    return range(max(0, low - 1) // available, (high - 1) // available + 1) if available else range(0)


def _bins_in(ranking: Ranking, stratum: int, low: int, high: int) -> Iterator[np.ndarray]:
    own = ranking.of_stratum(stratum)
    bounds = offsets(ranking.tokens[own])
    for number in _passes(int(bounds[-1]), low, high)[:3]:  # Three passes have every bin.
        start, end = low - 1 - number * bounds[-1], high - number * bounds[-1]
        yield ranking.bins[own][(bounds[1:] > start) & (bounds[:-1] < end)]


def _turns(ranking: Ranking, collected: Columns, stratum: int, low: int, high: int) -> Columns:
    """The stratum's documents around its window, as often as they come, with where each starts among its tokens."""
    own, documents = ranking.of_stratum(stratum), cols.take(collected, np.flatnonzero(collected["stratum"] == stratum))
    bins, bounds, before = bins_of(documents), offsets(ranking.tokens[own]), offsets(documents["tokens"])[:-1]
    starts = bounds[ranking.bins[own].searchsorted(bins)] + before - before[bins.searchsorted(bins)]
    passes = np.array(_passes(int(bounds[-1]), low, high), np.int64)
    turns = {name: np.tile(documents[name], len(passes)) for name in ("rank", "tokens")}
    turns |= {"pass": np.repeat(passes, len(starts)), "start": (passes[:, None] * bounds[-1] + starts).ravel()}
    return cols.take(turns, np.flatnonzero((turns["start"] < high) & (turns["start"] + turns["tokens"] >= low)))


def _take_in_turn(quota: Quota, turns: list[Columns], lows: list[int]) -> list[int]:
    """How many of each stratum's turns are taken. Those that start before its window are taken in any case."""
    certain = [int(np.count_nonzero(own["start"] < low)) for own, low in zip(turns, lows, strict=False)]
    total = sum(int(own["start"][n - 1] + own["tokens"][n - 1]) for own, n in zip(turns, certain, strict=True) if n)
    rest = cols.concatenate(
        [
            {
                "time": own["start"][n:] / float(weight or 1),
                "tokens": own["tokens"][n:],
                "of": np.full(cols.size(own) - n, number),
            }
            for number, (own, n, weight) in enumerate(zip(turns, certain, quota.weights, strict=True))
        ]
    )
    order = np.argsort(rest["time"], kind="stable")
    taken = order[total + offsets(rest["tokens"][order])[:-1] < quota.tokens]
    return (np.bincount(rest["of"][taken], minlength=len(turns)) + certain).tolist()


def _group_runs(cutoffs: Cutoffs, task: tuple[Location, Location]) -> list[DrawnRun]:
    """Passes share a run while they fit a bucket."""
    ranked = cols.read(task[1])
    repeats, lengths = cutoffs.repeats(ranked), cols.read(task[0])["length"][ranked["position"]]
    documents, tokens = (
        np.cumsum(np.bincount(repeats, weights)[:0:-1])[::-1].astype(np.int64) for weights in (None, lengths)
    )
    cuts = cut_points(offsets(tokens + sizes.DOCUMENT_COST * documents), sizes.BUCKET_COST)
    return [
        DrawnRun(*task, cutoffs, range(first, last), int(documents[first:last].sum()), int(tokens[first:last].sum()))
        for first, last in itertools.pairwise(cuts)
    ]


def _source_runs(job: Job, place: Location) -> list[SourceRun]:
    columns = cols.read(place)
    held_out = np.flatnonzero(columns["split"])
    pairs, positions = np.unique(
        np.stack([columns["file"][held_out], columns["split"][held_out]]), axis=1, return_inverse=True
    )
    counts: dict[tuple[int, str], np.ndarray] = {}
    sums = np.stack(
        [np.bincount(positions.ravel(), weights) for weights in (None, columns["length"][held_out])], axis=1
    )
    for (file, split), found in zip(pairs.T.tolist(), sums.astype(np.int64), strict=True):
        key = split, job.catalog.files[file].source
        counts[key] = counts.get(key, 0) + found
    return [SourceRun(job, place, *key, *found.tolist()) for key, found in counts.items()]
