"""Which documents are packed, and which copy of its text each is.

A group reports each of its texts once, with a count, so a million copies of one text make no giant bucket. A bucket of
hashes then tells each group how many copies came before its own.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokenize_pipeline.compute.workers import Workers
from tokenize_pipeline.packing.order import copy_numbers
from tokenize_pipeline.sharding import columns as cols
from tokenize_pipeline.sharding import job as sizes
from tokenize_pipeline.sharding.buckets import Exchange, bucket_of
from tokenize_pipeline.sharding.columns import Columns
from tokenize_pipeline.sharding.job import Job, cost
from tokenize_pipeline.sharding.screening import Dropped, screen
from tokenize_pipeline.sharding.survey import Group
from tokenize_pipeline.store.location import Location


class SelectedGroup(NamedTuple):
    place: Location
    documents: list[int]  # In each split.
    tokens: list[int]  # Likewise, without the frames.
    framed: int  # The documents that get a frame.


@dataclass(frozen=True)
class Selection:
    groups: list[SelectedGroup]
    dropped: Dropped


def select(workers: Workers, job: Job, groups: list[Group], earlier: list[Group]) -> Selection:
    """`earlier` groups are packed already. They count only as the holders of first copies."""
    work = sum(span.cost for group in [*earlier, *groups] for span in group) / 4
    if len(groups) + len(earlier) < 2 or not (job.packing.shuffle or job.packing.deduplicate):
        results = workers.all(functools.partial(_select_alone, job), enumerate(groups), work)
    else:
        results = _select_together(workers, job, groups, earlier, work)
    dropped = Dropped()
    for _, own in results:
        dropped.add(own)
    return Selection([group for group, _ in results], dropped)


def _select_together(
    workers: Workers, job: Job, groups: list[Group], earlier: list[Group], work: float
) -> list[tuple[SelectedGroup, Dropped]]:
    every = [*earlier, *groups]
    documents = sum(span.end.document - span.start.document for group in every for span in group)
    count = max(1, -(-cost(documents, 0) // sizes.BUCKET_COST))
    texts = Exchange.plan(job.scratch / "texts", len(every), count)
    replies = Exchange.plan(job.scratch / "replies", count, len(groups))
    screened = workers.all(functools.partial(_report, job, texts, len(earlier)), enumerate(every), work)[len(earlier) :]
    texts.merge(workers, work)
    repeated = workers.all(functools.partial(_count_earlier_copies, texts, replies), range(count), work)
    if any(repeated):
        replies.merge(workers, work)
        again = ((number, result[1]) for number, result in enumerate(screened))
        screened = workers.all(functools.partial(_select_again, job, replies), again, work)
    for exchange in (texts, replies):
        exchange.folder.remove()
    return screened


def _select_alone(job: Job, task: tuple[int, Group]) -> tuple[SelectedGroup, Dropped]:
    columns, dropped = screen(job, task[1])
    return _finish(job, task[0], columns, copy_numbers(_identities(job, columns)), dropped)


def _report(job: Job, texts: Exchange, earlier: int, task: tuple[int, Group]) -> tuple[SelectedGroup, Dropped]:
    """Its result stands unless another group has one of the texts."""
    run, (columns, dropped) = task[0], screen(job, task[1])
    identities = _identities(job, columns)
    numbers = copy_numbers(identities)
    lasts = np.flatnonzero(copy_numbers(identities[::-1])[::-1] == 0) if numbers.any() else slice(None)
    report = {"hash": identities[lasts, 0], "hash_rest": identities[lasts, 1], "count": numbers[lasts] + 1}
    report["group"] = np.full(cols.size(report), run - earlier, np.int32)
    texts.write(run, report | {"bucket": bucket_of(report["hash"], texts.buckets)})
    return _finish(job, run - earlier, columns, numbers, dropped, keep=run >= earlier)


def _count_earlier_copies(texts: Exchange, replies: Exchange, bucket: int) -> bool:
    found = texts.read(bucket)
    before = copy_numbers(np.stack([found["hash"], found["hash_rest"]], axis=1), found["count"])
    reply = cols.take(found | {"count": before}, np.flatnonzero((before > 0) & (found["group"] >= 0)))
    replies.write(bucket, reply | {"bucket": reply["group"].astype(np.uint32)})
    return cols.size(reply) > 0


def _select_again(job: Job, replies: Exchange, task: tuple[int, Dropped]) -> tuple[SelectedGroup, Dropped]:
    number, dropped = task
    columns, before = cols.read(_place(job, number)), replies.read(number)
    identities = np.concatenate([np.stack([before["hash"], before["hash_rest"]], axis=1), _identities(job, columns)])
    weights = np.concatenate([before["count"], np.ones(cols.size(columns), np.uint64)])
    return _finish(job, number, columns, copy_numbers(identities, weights)[cols.size(before) :], dropped)


def _identities(job: Job, columns: Columns) -> np.ndarray:
    """Duplicates are found across splits. The shuffle numbers the copies within one."""
    salt = np.uint64(0) if job.packing.deduplicate else columns["split"].astype(np.uint64)
    return np.stack([columns["hash"], columns["hash_rest"] ^ salt], axis=1)


def _finish(
    job: Job, number: int, columns: Columns, copies: np.ndarray, dropped: Dropped, keep: bool = True
) -> tuple[SelectedGroup, Dropped]:
    columns = columns | {"copy": copies}
    if job.packing.deduplicate:
        columns = dropped.drop(columns, copies > 0, "duplicates")
    if keep:
        cols.write(_place(job, number), columns)
    documents = np.bincount(columns["split"], minlength=len(job.split_names))
    tokens = np.bincount(columns["split"], columns["length"], len(job.split_names)).astype(np.int64)
    return SelectedGroup(
        _place(job, number), documents.tolist(), tokens.tolist(), int(columns["is_bare"].sum())
    ), dropped


def _place(job: Job, number: int) -> Location:
    return job.scratch / f"selected/{number}"
