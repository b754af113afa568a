"""Packing one split of one batch, in every format."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenize_pipeline.compute.workers import Workers
from tokenize_pipeline.config.models import Output
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats import get_formats
from tokenize_pipeline.formats.base import Files, Format, Shard
from tokenize_pipeline.packing.shards import shard_bounds
from tokenize_pipeline.publishing.manifest import BatchFiles, SplitFacts
from tokenize_pipeline.sharding.ids import IdFiles
from tokenize_pipeline.sharding.job import Job, cost
from tokenize_pipeline.sharding.order import Run, put_in_order
from tokenize_pipeline.sharding.provenance import write_documents, write_pieces
from tokenize_pipeline.sharding.rows import Section, packed_rows, whole_documents
from tokenize_pipeline.sharding.shards import ShardTask, WrittenShards, sections_of, write_shards
from tokenize_pipeline.store import gather
from tokenize_pipeline.store.counts import RowCounts
from tokenize_pipeline.store.location import Location


@dataclass(frozen=True)
class Destination:
    folder: Location  # The split's.
    settings: Output
    tokenizer: Location
    names: BatchFiles
    before: SplitFacts  # What earlier batches put there.


@dataclass(frozen=True)
class WrittenSplit:
    facts: SplitFacts
    files: Files
    token_counts: Mapping[str, np.ndarray]  # For each format that counts them.


def write_split(
    workers: Workers, job: Job, runs: Sequence[Run], to: Destination, advance: Callable[[float], None]
) -> WrittenSplit:
    """`advance` is called with the tokens that one more format holds."""
    scratch, formats = job.scratch / f"split-{to.folder.name}", get_formats(to.settings.formats)
    ids = IdFiles(job, scratch / "ids")
    buckets = put_in_order(workers, ids, runs, scratch)
    documents, tokens = sum(bucket.documents for bucket in buckets), sum(bucket.tokens for bucket in buckets)
    index = to.names.index if any(format.is_mapped for format in formats) else None
    tables = [functools.partial(write_documents, job, buckets, to.folder, to.names.documents, index)]
    sections, counts = {False: whole_documents(buckets)}, RowCounts()
    if any(format.holds_rows for format in formats):
        sections[True], counts = packed_rows(workers, job, buckets)
        starts = to.before.rows, to.before.documents
        tables.append(functools.partial(write_pieces, job, sections[True], to.folder, to.names.pieces, *starts))
    shards = [
        task for format in formats for task in _shard_tasks(workers, ids, format, sections[format.holds_rows], to)
    ]
    tasks: list[functools.partial[Any]] = [*(functools.partial(write_shards, task) for task in shards), *tables]
    results = {}
    for task, result in workers.map(operator.call, tasks, cost(documents, tokens) / 2):
        if isinstance(result, PipelineError):
            raise result
        results[id(task)] = result
        advance(sum(shard.tokens for shard in result.shards) if isinstance(result, WrittenShards) else 0)
    scratch.remove()
    trained = sum(
        results[id(task)].trained for one, task in zip(shards, tasks, strict=False) if one.format == formats[0].name
    )
    counts = dataclasses.replace(counts, trained=trained)
    facts = SplitFacts(documents, tokens, {format.name: [] for format in formats}, **dataclasses.asdict(counts))
    files = {name: file for table in tables for name, file in results[id(table)].items()}
    token_counts: dict[str, np.ndarray] = {}
    for planned, task in zip(shards, tasks, strict=False):
        done = results[id(task)]
        facts.formats[planned.format] += done.shards
        files |= {f"{planned.format}/{name}": file for name, file in done.files.items()}
        if isinstance(done.token_counts, np.ndarray):
            token_counts[planned.format] = done.token_counts + token_counts.get(planned.format, 0)
    return WrittenSplit(facts, files, token_counts)


def _shard_tasks(
    workers: Workers, ids: IdFiles, format: Format, sections: list[Section], to: Destination
) -> Iterator[ShardTask]:
    job, first_number = ids.job, len(to.before.formats.get(format.name, ()))
    [cuts] = workers.all(_cut, [(job, sections, format.shard_size(to.settings.shard_size))], 0)
    shards = [
        Shard(
            to.folder / format.name,
            first_number + number,
            None if to.names.is_open_ended else len(cuts) - 1,
            job.id_type,
            last[0] - first[0],
            last[1] - first[1],
            to.tokenizer,
            to.settings.tokenizer_name,
            job.frame.after[0] if job.packing.add_eos else None,
            is_continuous=job.packing.strategy in ("concat", "documents"),
            has_labels=job.has_labels,
        )
        for number, (first, last) in enumerate(itertools.pairwise(cuts))
    ]
    for _, together in itertools.groupby(range(len(shards)), lambda number: cuts[number][1] // gather.WINDOW_TOKENS):
        numbers = list(together)
        first, last = cuts[numbers[0]][0], cuts[numbers[-1] + 1][0]
        yield ShardTask(
            ids, format.name, shards[numbers[0] : numbers[-1] + 1], first, sections_of(sections, first, last)
        )


def _cut(task: tuple[Job, list[Section], int | str]) -> list[tuple[int, int]]:
    job, sections, shard_size = task

    def row_lengths(number: int) -> np.ndarray:
        lengths = sections[number].read(job)["row_length"]
        return lengths[lengths > 0]

    return shard_bounds([(one.rows, one.tokens) for one in sections], row_lengths, shard_size, job.id_type.itemsize)
