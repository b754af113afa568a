"""Making sure that parts' fields, and the masks of conditions on them, are in the cache."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from tokenize_pipeline.compute.batching import batches
from tokenize_pipeline.corpus.documents import PartReader
from tokenize_pipeline.corpus.files import Part
from tokenize_pipeline.errors import BadData, PipelineError
from tokenize_pipeline.filters.conditions import Condition, evaluate
from tokenize_pipeline.filters.field_files import FieldsSummary, read_fields, read_fields_summary, write_fields
from tokenize_pipeline.filters.masks import write_mask
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.steps.run import Run
from tokenize_pipeline.steps.source_fields import condition_of, field_names, fields_key, where_key, with_fields
from tokenize_pipeline.steps.tokenized_documents.documents import PlannedPart
from tokenize_pipeline.steps.tokenized_documents.parts import read_repairing
from tokenize_pipeline.store.keys import cached_path
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import StoredPart, document_chunks, read_checked
from tokenize_pipeline.store.sealed import is_whole

Task = TypeVar("Task")

_FILE_COST = 1 << 13  # Of opening a part's files, in bytes of text to encode.
_FEW_DOCUMENTS, _FEW_BYTES = 1000, 1 << 18


class CachedFields(NamedTuple):
    path: str  # Below the cache.
    summary: FieldsSummary


class _MaskTask(NamedTuple):
    condition: Condition
    name: str  # For a message.
    part: StoredPart
    fields: Location
    target: Location


def ensure_fields(run: Run, parts: Sequence[PlannedPart], condition: str | None = None) -> list[CachedFields]:
    """For each part, all the fields that its source needs. Only those that are not cached are read."""
    names_of = functools.cache(lambda source: field_names(run.config, source, [condition] if condition else []))
    wanted = [with_fields(one.part, names_of(one.part.file.source)) for one in parts]
    paths = [cached_path("fields", fields_key(part, part.file.options.fields)) for part in wanted]
    tasks = [(part, run.project.cache / path) for path, part in dict(zip(paths, wanted, strict=True)).items()]
    summaries, work = {}, sum(part.weight for part, _ in tasks) / 4
    for (_, place), found in run.workers.map_batches(_fields, batches(tasks, lambda task: task[0].weight // 4), work):
        if isinstance(found, PipelineError):
            raise found
        summaries[place.name] = found
    cached = [CachedFields(path, summaries[path.rpartition("/")[2]]) for path in paths]
    _note_absent(run, wanted, cached)
    return cached


def where_masks(run: Run, parts: Sequence[PlannedPart], condition: str) -> list[str]:
    """For each part, the path below the cache of a mask that is 1 where the condition is true."""
    project, fields = run.project, ensure_fields(run, parts, condition)
    paths = [cached_path("masks", where_key(one.key, condition)) for one in parts]
    places = {one.key: (cached.path, path) for one, cached, path in zip(parts, fields, paths, strict=True)}

    def task_of(one: PlannedPart) -> _MaskTask:
        file, (source, target) = one.part.file, places[one.key]
        name, parsed = f"sources[{file.source}], {file.location}", condition_of(file.source, condition)
        return _MaskTask(parsed, name, project.parts[one.key], project.cache / source, project.cache / target)

    make_masks(run, parts, _masks, task_of)
    return paths


def make_masks(
    run: Run,
    parts: Sequence[PlannedPart],
    write: Callable[[list[Task]], list[bool | None]],
    task_of: Callable[[PlannedPart], Task],
) -> None:
    """`write` gives None for each damaged part, which is then rebuilt."""

    def work(one: PlannedPart) -> int:
        return one.weight // 16 + _FILE_COST

    def make(some: list[PlannedPart]) -> list[bool | None]:
        tasks = (list(map(task_of, batch)) for batch in batches(some, work))
        return [done for batch in run.workers.all(write, tasks, sum(map(work, some))) for done in batch]

    read_repairing(run, list(parts), make)


def _fields(task: tuple[Part, Location]) -> FieldsSummary:
    part, place = task
    if (summary := read_fields_summary(place)) is None:
        with write_fields(place, part.file.options.fields) as writer:
            for batch in PartReader(part, skip_bad=True).batches():
                writer.add(batch)
        if (summary := read_fields_summary(place, check=False)) is None:
            raise PipelineError(f"{place} does not read back as written. Check the disk.")
    return summary


def _masks(tasks: list[_MaskTask]) -> list[bool | None]:
    """A query takes a millisecond however few its rows are, so small parts with the same types share one."""
    done: list[bool | None] = [True] * len(tasks)
    small: dict[tuple[Condition, pa.Schema], list[tuple[_MaskTask, pa.Table]]] = {}
    for number, task in enumerate(tasks):
        if is_whole(task.target):
            continue
        summary, fields = read_checked(task.part, check_ids=False), read_fields_summary(task.fields, check=False)
        if summary is None or fields is None:
            done[number] = None
            continue
        types = {name: kind for name, kind in fields.types.items() if name in task.condition.fields}
        records = (table["record"] for table in document_chunks(task.part, summary))
        tables = (table for some in records for table in read_fields(task.fields, some, types))
        if not (0 < summary.documents <= _FEW_DOCUMENTS and fields.body.bytes <= _FEW_BYTES):
            _write_mask(task, tables)
            continue
        table = pa.concat_tables(list(tables))
        small.setdefault((task.condition, table.schema), []).append((task, table))
    for group in small.values():
        _write_together(group)
    return done


def _write_together(group: list[tuple[_MaskTask, pa.Table]]) -> None:
    tasks, tables = zip(*group, strict=True)
    try:
        answers = evaluate(tasks[0].condition, pa.concat_tables(tables).combine_chunks())
    except PipelineError:
        for task, table in group:  # To name the file.
            _write_mask(task, [table])
    else:
        for task, own in zip(tasks, np.split(answers, np.cumsum(list(map(len, tables)))), strict=False):
            write_mask(task.target, [own])


def _write_mask(task: _MaskTask, tables: Iterable[pa.Table]) -> None:
    try:
        write_mask(task.target, (evaluate(task.condition, table) for table in tables))
    except PipelineError as error:
        raise BadData(f"{task.name}: `where` {error}") from None


def _note_absent(run: Run, parts: list[Part], cached: list[CachedFields]) -> None:
    """A file that lacks a field is most often filtered whole, which must not pass in silence."""
    absent: dict[tuple[int, str], set[str]] = {}
    for part, (_, summary) in zip(parts, cached, strict=True):
        if summary.chunks:
            absent.setdefault((part.file.source, part.file.name), set(summary.absent)).intersection_update(
                summary.absent
            )
    files: dict[tuple[int, str], list[str]] = {}
    for (source, file), names in absent.items():
        for name in sorted(names):
            files.setdefault((source, name), []).append(file)
    for (source, name), found in files.items():
        run.journal.note(
            f"sources[{source}]: no record in {first_few(found)} has the field {name!r}, so it is null there. A "
            "`where` that needs the field drops those records."
        )
