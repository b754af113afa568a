"""Checking parts, and cutting them into groups that one worker can hold."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from tokenize_pipeline.sharding import job as sizes
from tokenize_pipeline.sharding.job import Catalog, cost
from tokenize_pipeline.store.arrays import cut_points, offsets
from tokenize_pipeline.store.parts import PartSummary, StoredPart, document_chunks, read_checked


class Position(msgspec.Struct, frozen=True, gc=False):
    """In a part."""

    document: int
    token: int
    segment: int


class Survey(NamedTuple):
    summary: PartSummary
    cuts: list[Position]  # From its start to its end.


class Span(msgspec.Struct, frozen=True, gc=False):
    """Some documents of a part."""

    part: int
    start: Position
    end: Position
    table_start: int  # In bytes.
    documents: int  # Of the whole part.
    lines_before: int  # Those of its file's earlier parts, where each part numbers its own from one.

    @property
    def cost(self) -> int:
        return cost(self.end.document - self.start.document, self.end.token - self.start.token)


Group = list[Span]


def survey_parts(task: tuple[list[StoredPart], bool, int]) -> list[Survey | None]:
    """None for a part that is damaged. Every byte is checked, unless the ids are not to be published."""
    parts, check_ids, limit = task
    return [survey_part(part, found, limit) if (found := read_checked(part, check_ids)) else None for part in parts]


def survey_part(part: StoredPart, summary: PartSummary, limit: int) -> Survey:
    """Of a part that is checked."""
    if summary.rejected_records or summary.notes:
        summary = dataclasses.replace(summary, rejected_records=[], notes=[])
    return Survey(summary, _cuts(part, summary, limit))


def lines_before(catalog: Catalog, surveys: Sequence[Survey]) -> Iterator[int]:
    lines, file = 0, None
    for part, survey in zip(catalog.parts, surveys, strict=False):
        lines, file = lines if part.file == file else 0, part.file
        yield lines
        lines += survey.summary.lines


def make_groups(catalog: Catalog, surveys: Sequence[Survey], parts: range) -> list[Group]:
    groups: list[Group] = []
    total, lines = 0, list(lines_before(catalog, surveys))
    for number in parts:
        summary, cuts = surveys[number]
        for start, end in zip(cuts, cuts[1:], strict=False):  # noqa: RUF007
            span = Span(number, start, end, summary.id_bytes, summary.documents, lines[number])
            if not groups or total + span.cost > sizes.BUCKET_COST:
                groups.append([])
                total = 0
            groups[-1].append(span)
            total += span.cost
    return groups


def _cuts(part: StoredPart, summary: PartSummary, limit: int) -> list[Position]:
    cuts = [Position(0, 0, 0)]
    if cost(summary.documents, summary.tokens) <= limit:
        return cuts + [Position(summary.documents, summary.tokens, summary.segments)] * bool(summary.documents)
    for table in document_chunks(part, summary):
        ends = [np.arange(len(table) + 1), offsets(table["length"]), offsets(table["segments"])]
        # In halves, so that the spans of two parts can share a group.
        chosen = cut_points(ends[1] + sizes.DOCUMENT_COST * ends[0], max(1, limit // 2))[1:]
        cuts += [
            Position(*row) for row in (np.stack(ends, axis=1)[chosen] + msgspec.structs.astuple(cuts[-1])).tolist()
        ]
    return cuts
