"""Reading a range of an input file once, and writing a part for each language in it."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tokenize_pipeline.compute.meter import Meter
from tokenize_pipeline.corpus.documents import Documents, PartReader, bad_record
from tokenize_pipeline.corpus.files import Part
from tokenize_pipeline.steps.tokenized_documents.checkpoints import OtherDocuments, write_in_stretches
from tokenize_pipeline.steps.tokenized_documents.part_writer import Encoders, PartWriter, Target, encoders_for
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import DOCUMENT, PartSummary, PartTables, read_summary

_TABLES_BYTES = 16 << 20  # Kept in memory, for all the parts of one reading.


class Job(NamedTuple):
    part: Part
    targets: list[Target]
    cost: int  # In bytes of text for the fastest engine.
    new_bytes: int  # The part's, unless it seems to be cached.
    fields: Location | None = None  # Where the fields go that the part's reader gives.
    # Only for a long part: the folder that holds each part's checkpoints, and the file for its progress.
    checkpoints: Location | None = None
    meter: Location | None = None


class PartResult(NamedTuple):
    built: bool
    summary: PartSummary  # With only the first of its rejected records.


def encode_job(job: Job, skip_bad: bool, force: bool) -> list[PartResult]:
    """A result for each target. A part that is in the cache is not built, unless forced."""
    cached = [None if force else read_summary(target.place) for target in job.targets]
    missing = [target for target, summary in zip(job.targets, cached, strict=True) if summary is None]
    built = iter(_build(job._replace(targets=missing) if any(cached) else job, skip_bad, not force) if missing else [])
    results = []
    for found in cached:
        summary = found or next(built)
        if summary.rejected_records and not skip_bad:
            raise bad_record(job.part, *summary.rejected_records[0], all_bad=not summary.documents)
        if len(summary.rejected_records) > 1:
            summary = dataclasses.replace(summary, rejected_records=summary.rejected_records[:1])
        results.append(PartResult(not found, summary))
    return results


def _build(job: Job, skip_bad: bool, resume: bool) -> list[PartSummary]:
    reader = PartReader(job.part, skip_bad)
    write = functools.partial(_write, reader, encoders_for(reader, job.targets))
    with contextlib.suppress(OtherDocuments), contextlib.ExitStack() as stack:
        if job.fields:
            from tokenize_pipeline.filters.field_files import write_fields

            reader.on_batch = stack.enter_context(write_fields(job.fields, job.part.file.options.fields)).add
        if not (job.checkpoints and job.meter):
            return write(iter(reader), job.targets)
        reader.on_progress = Meter(job.meter).report
        return write_in_stretches(iter(reader), job.targets, job.checkpoints, write, resume)
    return _build(job, skip_bad, resume=False)


def _write(
    reader: PartReader, encoders: Encoders, found: Iterator[Documents], targets: list[Target]
) -> list[PartSummary]:
    memory = _TABLES_BYTES // len(targets)

    def reject(language: int, record: int, reason: str) -> None:
        if language in writers:
            writers[language].tables.reject(record, reason)

    reader.on_reject = reject
    with contextlib.ExitStack() as stack:
        writers = {
            one.language: PartWriter(
                reader, one, encoders[one.language], PartTables(memory), stack.enter_context(one.place.create())
            )
            for one in targets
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
