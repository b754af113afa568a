"""The order in which a mixture takes documents: those that earlier mixtures used least, and then by a seeded hash.

A stratum is one language of one component. The driver sees a histogram of each stratum's ranks, and then only the
documents of the few bins in which its share ends.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.compute.workers import Workers
from tokenize_pipeline.corpus.splits import scramble
from tokenize_pipeline.packing.order import copy_numbers
from tokenize_pipeline.sharding import columns as cols
from tokenize_pipeline.sharding import job as sizes
from tokenize_pipeline.sharding.buckets import Exchange, bucket_of
from tokenize_pipeline.sharding.columns import Columns
from tokenize_pipeline.sharding.job import Job, cost
from tokenize_pipeline.sharding.order import Run, framed_lengths, own_hashes
from tokenize_pipeline.sharding.selection import SelectedGroup
from tokenize_pipeline.store.location import Location

# A rank is 8 bits of earlier uses, and then the hash. A bin is the ranks that share these first bits.
BIN_BITS = 20
_MOST_USES = 255


@dataclass(frozen=True)
class Ranking:
    places: list[Location]  # For each group, the columns `position`, `stratum`, `rank` and `tokens`.
    bins: np.ndarray  # Sorted: the stratum, and below it the bin.
    tokens: np.ndarray  # In each of those.
    longest: np.ndarray  # For each stratum, its longest document.
    work: float

    def of_stratum(self, stratum: int) -> slice:
        return slice(*self.bins.searchsorted([stratum << BIN_BITS, stratum + 1 << BIN_BITS]).tolist())

    def available(self, stratum: int) -> int:
        return int(self.tokens[self.of_stratum(stratum)].sum())

    def collect(self, workers: Workers, bins: np.ndarray) -> Columns:
        """The documents in some bins, by stratum and rank."""
        found = cols.concatenate(workers.all(functools.partial(_collect, bins), self.places, self.work))
        return cols.take(found, np.lexsort([found["rank"], found["stratum"]]))


def rank(workers: Workers, job: Job, groups: list[SelectedGroup], strata: int, earlier: Sequence[Run]) -> Ranking:
    """`earlier` is all that earlier mixtures took, with their repeats."""
    work = sum(cost(sum(group.documents), 0) for group in groups) / 4
    uses = _count_uses(workers, job, groups, earlier, work) if earlier else None
    bins, tokens, longest = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(strata, np.int64)
    for _, found in workers.map(functools.partial(_rank_group, job, strata, uses), enumerate(groups), work):
        if isinstance(found, Exception):
            raise found
        bins, tokens = _histogram(np.append(bins, found[0]), np.append(tokens, found[1]))
        longest = np.maximum(longest, found[2])
    return Ranking([_place(job, number) for number in range(len(groups))], bins, tokens, longest, work)


def bins_of(ranked: Columns) -> np.ndarray:
    return ranked["stratum"].astype(np.int64) << BIN_BITS | (ranked["rank"] >> np.uint64(64 - BIN_BITS)).astype(
        np.int64
    )


def _histogram(bins: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, positions = np.unique(bins, return_inverse=True)
    return distinct, np.bincount(positions, tokens, len(distinct)).astype(np.int64)


def _rank_group(
    job: Job, strata: int, uses: Exchange | None, task: tuple[int, SelectedGroup]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    number, columns = task[0], cols.read(task[1].place)
    hashes = own_hashes(job, columns) + columns["copy"]
    ranks = scramble(hashes[:, None], f"mixture {job.packing.seed}") >> np.uint64(8)
    if uses:
        used = uses.read(number)
        ranks[used["position"]] |= np.minimum(used["count"], _MOST_USES).astype(np.uint64) << np.uint64(56)
    ranked = {"position": np.arange(len(ranks), dtype=np.uint32), "stratum": columns["stratum"], "rank": ranks}
    ranked = cols.take(ranked | {"tokens": framed_lengths(job, columns)}, np.flatnonzero(columns["split"] == 0))
    cols.write(_place(job, number), ranked)
    longest = np.zeros(strata, np.int64)
    np.maximum.at(longest, ranked["stratum"], ranked["tokens"])
    return *_histogram(bins_of(ranked), ranked["tokens"]), longest


def _collect(bins: np.ndarray, place: Location) -> Columns:
    ranked = cols.read(place)
    return cols.take(ranked, np.flatnonzero(np.isin(bins_of(ranked), bins)))


def _count_uses(
    workers: Workers, job: Job, groups: list[SelectedGroup], earlier: Sequence[Run], work: float
) -> Exchange:
    """Equal texts meet in a bucket, the earlier uses first. Each group then reads how often its texts were used."""
    documents = sum(run.documents for run in earlier) + sum(sum(group.documents) for group in groups)
    count = max(1, -(-cost(documents, 0) // sizes.BUCKET_COST))
    texts = Exchange.plan(job.scratch / "uses", len(earlier) + len(groups), count)
    replies = Exchange.plan(job.scratch / "counted-uses", count, len(groups))
    workers.all(functools.partial(_report, texts, len(earlier)), enumerate([*earlier, *groups]), work)
    texts.merge(workers, work)
    workers.all(functools.partial(_reply, texts, replies), range(count), work)
    replies.merge(workers, work)
    return replies


def _report(texts: Exchange, earlier: int, task: tuple[int, Run | SelectedGroup]) -> None:
    run, source = task
    columns = cols.read(source.place) if isinstance(source, SelectedGroup) else source.load()
    count = cols.size(columns)
    report = {name: columns[name] for name in ("hash", "hash_rest")} | {"position": np.arange(count, dtype=np.uint32)}
    report |= {"group": np.full(count, run - earlier, np.int32), "bucket": bucket_of(columns["hash"], texts.buckets)}
    texts.write(run, report)


def _reply(texts: Exchange, replies: Exchange, bucket: int) -> None:
    found = texts.read(bucket)
    uses = copy_numbers(np.stack([found["hash"], found["hash_rest"]], axis=1), found["group"] < 0)
    chosen = np.flatnonzero((uses > 0) & (found["group"] >= 0))
    reply = {"position": found["position"], "count": uses, "bucket": found["group"].astype(np.uint32)}
    replies.write(bucket, cols.take(reply, chosen))


def _place(job: Job, number: int) -> Location:
    return job.scratch / f"ranks/{number}"
