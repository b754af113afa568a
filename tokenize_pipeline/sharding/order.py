"""One split's documents in output order, as a list of sorted buckets."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from tokenize_pipeline.compute.workers import Workers
from tokenize_pipeline.packing.order import shuffle_keys, sorting_order
from tokenize_pipeline.sharding import buckets
from tokenize_pipeline.sharding import columns as cols
from tokenize_pipeline.sharding import job as sizes
from tokenize_pipeline.sharding.buckets import Exchange, bucket_of
from tokenize_pipeline.sharding.columns import Columns
from tokenize_pipeline.sharding.ids import IdFiles
from tokenize_pipeline.sharding.job import Job, cost
from tokenize_pipeline.sharding.selection import Selection
from tokenize_pipeline.store import gather
from tokenize_pipeline.store.location import Location

PAGE_CACHE_TOKENS = 2 * 10**9
_TOKENS_PER_DISK_READ = 8192
# Each bucket ends with one row that is not full, and a larger one has more pieces to fill the others with.
_BEST_FIT_TOKENS_FACTOR = 4


class Run(Protocol):
    """Some of a split's documents, as a worker can load them."""

    @property
    def documents(self) -> int: ...

    @property
    def tokens(self) -> int: ...

    def load(self) -> Columns: ...


class SplitRun(NamedTuple):
    """All that a group has of a split."""

    place: Location
    split: int
    documents: int
    tokens: int

    def load(self) -> Columns:
        columns = cols.read(self.place)
        is_all = cols.size(columns) == self.documents
        return columns if is_all else cols.take(columns, np.flatnonzero(columns["split"] == self.split))


class Bucket(NamedTuple):
    place: Location
    documents: int
    tokens: int  # With the frames.
    filled: int  # The documents that have a token.


def split_runs(selection: Selection, split: int) -> list[Run]:
    runs = [SplitRun(group.place, split, group.documents[split], group.tokens[split]) for group in selection.groups]
    return [run for run in runs if run.documents]


def put_in_order(workers: Workers, ids: IdFiles, runs: Sequence[Run], folder: Location) -> list[Bucket]:
    job, documents, tokens = ids.job, sum(run.documents for run in runs), sum(run.tokens for run in runs)
    work, count = cost(documents, tokens) / 4, _bucket_count(job, documents, tokens)
    is_few = count == 1 and len(runs) <= buckets.MOST_SLICES
    if is_few or not job.packing.shuffle:
        tasks = enumerate([runs] if is_few else _stretches(job, runs))
        found = workers.all(functools.partial(_join, job, folder), tasks, work)
    else:
        exchange = Exchange.plan(
            folder / "runs", len(runs), count, None if _is_quick_to_read(job, documents, tokens) else ids
        )
        workers.all(functools.partial(_scatter, job, exchange), enumerate(runs), work)
        exchange.merge(workers, work)
        found = workers.all(functools.partial(_sort, job, exchange, folder), range(count), work)
        exchange.folder.remove()
    return [bucket for bucket in found if bucket.documents]


def framed_lengths(job: Job, columns: Columns) -> np.ndarray:
    return columns["length"] + columns["is_bare"] * np.int64(job.frame_tokens)


def _bucket_count(job: Job, documents: int, tokens: int) -> int:
    factor = _BEST_FIT_TOKENS_FACTOR if job.packing.strategy == "best_fit" else 1
    return max(1, -(-cost(documents, tokens // factor) // sizes.BUCKET_COST))


def _is_quick_to_read(job: Job, documents: int, tokens: int) -> bool:
    """Whether a shard can read each document from its part. Otherwise the ids move with the documents.

    That is not so on an object store, for short documents, or for all but long ones once the page cache is outgrown.
    """
    worth_a_read = gather.TOKENS_PER_CALL if tokens <= PAGE_CACHE_TOKENS else _TOKENS_PER_DISK_READ
    return job.cache.is_local and tokens >= worth_a_read * documents


def _stretches(job: Job, runs: Sequence[Run]) -> Iterator[Sequence[Run]]:
    """Neighbouring runs that fit one bucket."""
    first = documents = tokens = 0
    for number, run in enumerate(runs):
        documents, tokens = documents + run.documents, tokens + run.tokens
        if number > first and _bucket_count(job, documents, tokens) > 1:
            yield runs[first:number]
            first, documents, tokens = number, run.documents, run.tokens
    yield runs[first:]


def own_hashes(job: Job, columns: Columns) -> np.ndarray:
    # The samples of one conversation differ only in the rest of the hash.
    return columns["hash"] ^ columns["hash_rest"] if job.has_labels else columns["hash"]


def _load(job: Job, run: Run) -> Columns:
    columns = run.load()
    keys = shuffle_keys(own_hashes(job, columns), columns["copy"], job.packing.seed)
    return {
        name: values
        for name, values in columns.items()
        if name not in ("hash", "hash_rest", "copy", "split", "stratum")
    } | {"key": keys}


def _scatter(job: Job, exchange: Exchange, task: tuple[int, Run]) -> None:
    columns = _load(job, task[1])
    exchange.write(task[0], columns | {"bucket": bucket_of(columns["key"], exchange.buckets)})


def _sort(job: Job, exchange: Exchange, folder: Location, number: int) -> Bucket:
    return _save(job, exchange.read(number), folder / f"sorted/{number}")


def _join(job: Job, folder: Location, task: tuple[int, Sequence[Run]]) -> Bucket:
    return _save(job, cols.concatenate([_load(job, run) for run in task[1]]), folder / f"sorted/{task[0]}")


def _save(job: Job, columns: Columns, place: Location) -> Bucket:
    keys, _ = columns.pop("key"), columns.pop("bucket", None)
    cols.write(place, cols.take(columns, sorting_order(keys)) if job.packing.shuffle else columns)
    lengths = framed_lengths(job, columns)
    return Bucket(place, len(lengths), int(lengths.sum()), int(np.count_nonzero(lengths)))
