"""Reading a range of an input file once, and writing a part for each language in it."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tokenize_pipeline.corpus.documents import Documents, PartReader, bad_record
from tokenize_pipeline.corpus.files import Part
from tokenize_pipeline.steps.tokenized_documents.documents import EncoderSpec
from tokenize_pipeline.steps.tokenized_documents.encoders import open_chat_encoders, open_encoders
from tokenize_pipeline.steps.tokenized_documents.samples import LARGEST_CONVERSATION, SampleWriter, too_large
from tokenize_pipeline.store.arrays import group_sums
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import (
    DOCUMENT,
    LABELLED_TYPE,
    UNTRAINED,
    PartSummary,
    PartTables,
    id_type,
    read_summary,
    write_summary,
)
from tokenize_pipeline.store.sink import Sink
from tokenize_pipeline.tokenizer.encode import ALWAYS_ENCODED_BYTES, Encoder

_TABLES_BYTES = 16 << 20  # Kept in memory, for all the parts of one reading.


class Target(NamedTuple):
    language: int  # Its position among the file's languages.
    encoder: EncoderSpec
    place: Location


class Job(NamedTuple):
    part: Part
    targets: list[Target]
    fields: Location | None = None  # Where the fields go that the part's reader gives.


@dataclass(frozen=True)
class PartResult:
    built: bool
    summary: PartSummary  # With only the first of its rejected records.


def encode_job(job: Job, skip_bad: bool, force: bool) -> list[PartResult]:
    """A result for each target. A part that is in the cache is not built, unless forced."""
    cached = [None if force else read_summary(target.place) for target in job.targets]
    missing = [target for target, summary in zip(job.targets, cached, strict=True) if summary is None]
    built = iter(_build(job.part, missing, skip_bad, job.fields) if missing else [])
    results = []
    for found in cached:
        summary = found or next(built)
        if summary.rejected_records and not skip_bad:
            raise bad_record(job.part, *summary.rejected_records[0], all_bad=not summary.documents)
        results.append(
            PartResult(not found, dataclasses.replace(summary, rejected_records=summary.rejected_records[:1]))
        )
    return results


def _build(part: Part, targets: list[Target], skip_bad: bool, fields: Location | None) -> list[PartSummary]:
    tables = {target.language: PartTables(_TABLES_BYTES // len(targets)) for target in targets}

    def reject(language: int, record: int, reason: str) -> None:
        if language in tables:
            tables[language].reject(record, reason)

    reader = PartReader(part, skip_bad, on_reject=reject)
    encoders = _encoders_for(reader, targets)
    with contextlib.ExitStack() as stack:
        if fields:
            from tokenize_pipeline.filters.field_files import write_fields

            reader.on_batch = stack.enter_context(write_fields(fields, part.file.options.fields)).add
        writers = [
            _PartWriter(
                part,
                target,
                encoders[target.language],
                tables[target.language],
                stack.enter_context(target.place.create()),
            )
            for target in targets
        ]
        for documents in reader:
            for writer in writers:
                writer.add(documents)
        return [writer.finish(reader) for writer in writers]


def _encoders_for(reader: PartReader, targets: list[Target]) -> Mapping[int, Encoder | SampleWriter]:
    """By language. It also tells the reader what they would refuse."""
    options, specs = reader.part.file.options, {target.encoder for target in targets}
    if options.messages_field:
        opened = open_chat_encoders(specs)
        reader.why_refused, reader.check_above = too_large, LARGEST_CONVERSATION
        return {one.language: SampleWriter(opened[one.encoder], reader, one.language) for one in targets}
    encoders = open_encoders(specs)
    by_language = {target.language: encoders[target.encoder] for target in targets}
    if options.traits.holds_ids:
        reader.valid_ids = encoders[targets[0].encoder].valid_ids
    else:
        reader.why_refused = functools.partial(_why_refused, by_language, options.segments)
        reader.check_above = ALWAYS_ENCODED_BYTES
    return by_language


def _why_refused(encoders: dict[int, Encoder], segments: str, language: int, text: str) -> str | None:
    if language not in encoders:
        return None
    return next(filter(None, map(encoders[language].why_refused, _lines(text) if segments == "line" else [text])), None)


def _lines(text: str) -> list[str]:
    return list(filter(None, text.replace("\r\n", "\n").split("\n")))


class _PartWriter:
    def __init__(
        self, part: Part, target: Target, encoder: Encoder | SampleWriter, tables: PartTables, sink: Sink
    ) -> None:
        self._options, self._language = part.file.options, target.language
        self._encoder, self._tables, self._sink = encoder, tables, sink
        self._id_type = LABELLED_TYPE if target.encoder.chat else id_type(target.encoder.largest_id)
        self._documents = self._bytes = self._largest_id = 0

    def add(self, documents: Documents) -> None:
        mine = np.flatnonzero(documents.languages == self._language)
        if not len(mine):
            return
        texts = documents.texts if len(mine) == len(documents.texts) else [documents.texts[n] for n in mine.tolist()]
        table = np.zeros(len(mine), DOCUMENT)
        table["hash"], table["record"] = documents.hashes[mine], documents.records[mine]
        if isinstance(self._encoder, SampleWriter):
            table, owners = self._encoder.write(texts, table, self._write_ids)
            mine = mine[owners]
        elif self._options.traits.holds_ids:
            self._write_ids(np.concatenate(texts))
            table["length"] = list(map(len, texts))
        elif self._options.segments == "line":
            lines = list(map(_lines, texts))
            lengths = self._encoder.encode_in_steps([line for document in lines for line in document], self._write_ids)
            table["segments"] = list(map(len, lines))
            table["length"] = group_sums(lengths, table["segments"])
            self._tables.segments.write(lengths.astype("<u4").tobytes())
        else:
            table["length"] = self._encoder.encode_in_steps(texts, self._write_ids)
        self._bytes += int(documents.sizes[mine].sum())
        self._documents += len(table)
        self._tables.documents.write(table.tobytes())

    def _write_ids(self, ids: np.ndarray) -> None:
        bare = ids & (UNTRAINED - 1) if self._options.messages_field else ids
        self._largest_id = max(self._largest_id, int(bare.max(initial=0)))
        self._sink.write(ids.astype(self._id_type, copy=False).data)

    def finish(self, reader: PartReader) -> PartSummary:
        id_bytes = self._sink.size
        tables_checksum, rejected_bytes = self._tables.append_to(self._sink)
        summary = PartSummary(
            records=int(reader.records[self._language]),
            documents=self._documents,
            empty=int(reader.empty[self._language]),
            rejected=self._tables.rejected,
            bytes=self._bytes,
            tokens=id_bytes // self._id_type.itemsize,
            largest_id=self._largest_id,
            lines=reader.lines,
            notes=reader.notes,
            rejected_records=self._tables.first_rejected,
            id_bytes=id_bytes,
            body=self._sink.facts,
            tables_checksum=tables_checksum,
            rejected_bytes=rejected_bytes,
            chat=self._encoder.counts if isinstance(self._encoder, SampleWriter) else None,
        )
        write_summary(self._sink, summary)
        return summary
