"""Reading a range of an input file once, and writing a part for each language in it."""

import contextlib
import dataclasses
import functools
import itertools
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tokenize_pipeline.compute.meter import Meter
from tokenize_pipeline.corpus.documents import Documents, PartReader, bad_record
from tokenize_pipeline.corpus.files import Part
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.steps.tokenized_documents.checkpoints import Places, UnusableStretches, write_in_stretches
from tokenize_pipeline.steps.tokenized_documents.part_writer import Encoders, PartWriter, Target, encoders_for
from tokenize_pipeline.store.bundles import BundleWriter, write_bundle
from tokenize_pipeline.store.footers import write_footer
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import DOCUMENT, PartSummary, PartTables, StoredPart, read_summary
from tokenize_pipeline.store.sink import Sink

_TABLES_BYTES = 16 << 20  # Kept in memory, for all the parts of one reading.
_SMALL_BYTES = 1 << 17
FEWEST_IN_BUNDLE = 16


class Job(NamedTuple):
    part: Part
    targets: list[Target]
    cost: int  # In bytes of text for the fastest engine.
    new_bytes: int  # The part's, unless it seems to be cached.
    fields: Location | None = None  # Where the fields go that the part's reader gives.
    checkpoints: Places | None = None  # Only for a long part.


class PartResult(NamedTuple):
    built: bool
    summary: PartSummary  # With only the first of its rejected records.
    bundled: StoredPart | None = None  # Where it is, if this task put it in a bundle.


Answer = list[PartResult] | PipelineError  # For a job: a result for each target.


def encode_jobs(jobs: list[Job], skip_bad: bool, force: bool, bundles: Location) -> list[Answer]:
    """A part that is in the cache is not built, unless forced."""
    are_many = sum(len(job.targets) for job in jobs if _has_small_parts(job)) >= FEWEST_IN_BUNDLE
    with write_bundle(bundles) as bundle:
        return [
            attempt(_encode_job, job, skip_bad, force, bundle if are_many and _has_small_parts(job) else None)
            for job in jobs
        ]


def accept(part: Part, result: PartResult, skip_bad: bool) -> PartResult:
    """A part in the cache may be from a run that skipped bad records."""
    summary = result.summary
    if summary.rejected_records and not skip_bad:
        raise bad_record(part, *summary.rejected_records[0], all_bad=not summary.documents)
    if len(summary.rejected_records) > 1:
        return result._replace(summary=dataclasses.replace(summary, rejected_records=summary.rejected_records[:1]))
    return result


def _has_small_parts(job: Job) -> bool:
    return job.part.weight <= _SMALL_BYTES * len(job.part.file.languages) and not job.checkpoints


def _encode_job(job: Job, skip_bad: bool, force: bool, bundle: BundleWriter | None) -> list[PartResult]:
    cached = [read_summary(StoredPart(one.place)) if one.is_listed else None for one in job.targets]
    missing = [target for target, summary in zip(job.targets, cached, strict=True) if summary is None]
    try:
        built = iter(_build(job, missing, skip_bad, not force, bundle) if missing else [])
    except UnusableStretches:
        built = iter(_build(job, missing, skip_bad, False, bundle))
    return [accept(job.part, PartResult(False, found) if found else next(built), skip_bad) for found in cached]


def _build(
    job: Job, targets: list[Target], skip_bad: bool, resume: bool, bundle: BundleWriter | None
) -> list[PartResult]:
    reader = PartReader(job.part, skip_bad)
    encoders = encoders_for(reader, targets)
    with contextlib.ExitStack() as stack:
        if job.fields:
            from tokenize_pipeline.filters.field_files import write_fields

            reader.on_batch = stack.enter_context(write_fields(job.fields, job.part.file.options.fields)).add
        if bundle:
            return _write_bundled(reader, encoders, targets, bundle)
        write = functools.partial(_write_files, reader, encoders)
        if job.checkpoints:
            reader.on_progress = Meter(job.checkpoints.meter).report
            summaries = write_in_stretches(iter(reader), targets, job.checkpoints, write, resume)
        else:
            summaries = write(iter(reader), targets)
    return [PartResult(True, summary) for summary in summaries]


def _write_files(
    reader: PartReader, encoders: Encoders, found: Iterator[Documents], targets: list[Target]
) -> list[PartSummary]:
    with contextlib.ExitStack() as stack:
        sinks = [stack.enter_context(target.place.create()) for target in targets]
        summaries = _write(reader, encoders, found, targets, sinks)
        for sink, summary in zip(sinks, summaries, strict=True):
            write_footer(sink, summary)
    return summaries


def _write_bundled(
    reader: PartReader, encoders: Encoders, targets: list[Target], bundle: BundleWriter
) -> list[PartResult]:
    with contextlib.ExitStack() as stack:
        # One language may have all of a file's text, and a compressed file any amount.
        bodies = [stack.enter_context(tempfile.SpooledTemporaryFile(2 * _SMALL_BYTES)) for _ in targets]
        summaries = _write(reader, encoders, iter(reader), targets, list(map(Sink, bodies)))
        return [
            PartResult(True, summary, bundle.add(target.key, summary, body))
            for target, summary, body in zip(targets, summaries, bodies, strict=True)
        ]


def _write(
    reader: PartReader, encoders: Encoders, found: Iterator[Documents], targets: list[Target], sinks: list[Sink]
) -> list[PartSummary]:
    tables = {target.language: PartTables(_TABLES_BYTES // len(targets)) for target in targets}

    def reject(language: int, record: int, reason: str) -> None:
        if language in tables:
            tables[language].reject(record, reason)

    reader.on_reject = reject
    writers = {
        one.language: PartWriter(reader, one, encoders[one.language], tables[one.language], sink)
        for one, sink in zip(targets, sinks, strict=True)
    }
    for documents in found:
        _hand_out(documents, writers)
    return [writer.finish() for writer in writers.values()]


def _hand_out(documents: Documents, writers: dict[int, PartWriter]) -> None:
    texts, sizes, languages = documents.texts, documents.sizes, documents.languages
    table = np.zeros(len(texts), DOCUMENT)
    table["hash"], table["record"] = documents.hashes, documents.records
    starts = [0]
    if languages.any():
        order = languages.argsort(kind="stable")
        texts, table, sizes, languages = (
            [texts[n] for n in order.tolist()],
            table[order],
            sizes[order],
            languages[order],
        )
        starts += (np.flatnonzero(np.diff(languages)) + 1).tolist()
    for start, end in itertools.pairwise([*starts, len(texts)]):
        if writer := writers.get(int(languages[start])):
            writer.add(texts[start:end], table[start:end], sizes[start:end])
