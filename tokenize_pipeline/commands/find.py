"""`show --where`: published documents by their kept fields, with the rows that hold them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tokenize_pipeline.commands.show import open_batches
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.filters.conditions import Condition, evaluate, parse_condition
from tokenize_pipeline.formats.tables import number_chunks, open_parquet
from tokenize_pipeline.loader.origins import Origins
from tokenize_pipeline.loader.split import PublishedSplit
from tokenize_pipeline.publishing.snapshots import DataSet


@dataclass(frozen=True)
class FoundDocument:
    number: int  # Its row in documents.parquet.
    origin: dict[str, Any]
    rows: list[int]


class NotKept(PipelineError):
    """The condition names a field that this language's table lacks."""


def find_documents(
    published: DataSet, language: str, split: str, where: str, most: int
) -> tuple[list[FoundDocument], int]:
    """The first documents for which the condition is true, and how many there are."""
    condition, batches = parse_condition(where), open_batches(published, language, split)
    origins, total, first_row = Origins(batches[0]), 0, 0
    found: list[FoundDocument] = []
    for batch in batches:
        places: list[int] = []
        rows_before, start, filled = [], 0, 0  # In a stream format, each document that has a token is a row.
        for table in _tables(batch):
            chosen = np.flatnonzero(evaluate(condition, _fields(table, condition, origins, language)))
            total, chosen = total + len(chosen), chosen[: most - len(found) - len(places)]
            has_tokens = np.from_dlpack(table["length"]) > 0
            places += (start + chosen).tolist()
            rows_before += [[filled + int(has_tokens[:n].sum())] * bool(has_tokens[n]) for n in chosen]
            start, filled = start + len(table), filled + int(has_tokens.sum())
        for place, rows in zip(places, _rows(batch, places) if batch.holds_rows else rows_before, strict=True):
            origin = origins.of(batch.document(place))
            found.append(FoundDocument(batch.batch.first_document + place, origin, [first_row + row for row in rows]))
        first_row += batch.row_count
    return found, total


def _tables(batch: PublishedSplit) -> Iterator[pa.RecordBatch]:
    return open_parquet(batch.version / batch.split / batch.batch.names.documents).iter_batches(use_threads=False)


def _fields(table: pa.RecordBatch, condition: Condition, origins: Origins, language: str) -> pa.Table:
    columns = dict(zip(table.schema.names, table.columns, strict=True))
    if "source" in condition.fields and "source" not in columns:
        columns["source"] = pa.array(map(origins.source_of, columns["file"].to_pylist()), pa.string())
    if "language" in condition.fields and "language" not in columns:
        columns["language"] = pa.repeat(language, len(table))
    for name in set(condition.fields) - set(columns):
        outer, _, inner = name.partition(".")
        if (
            outer not in columns
            or not pa.types.is_struct(columns[outer].type)
            or inner not in columns[outer].type.names
        ):
            known = ", ".join(dict.fromkeys(["source", "language", *table.schema.names]))
            raise NotKept(
                f"{language} has no kept field {name!r}. Its fields are {known}. Add the field to its source's "
                "`keep_fields`, and run again."
            )
        columns[name] = columns[outer].flatten()[columns[outer].type.get_field_index(inner)]
    return pa.table({name: columns[name] for name in condition.fields or ["file"]})


def _rows(batch: PublishedSplit, places: list[int]) -> list[list[int]]:
    """Counted from the batch's first."""
    found: dict[int, list[int]] = {batch.batch.first_document + place: [] for place in places}
    pieces = batch.version / batch.split / batch.batch.names.pieces
    for rows, documents in number_chunks(pieces, "row", "document") if places else ():
        own = np.isin(documents, list(found))
        for row, document in zip(rows[own].tolist(), documents[own].tolist(), strict=True):
            found[document].append(row - batch.batch.first_row)
    return [sorted(set(rows)) for rows in found.values()]
