"""Kept fields, as they travel among a document's extras. The extras that are not fields start with a space."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tokenize_pipeline.names import kept_column
from tokenize_pipeline.sharding.job import Job
from tokenize_pipeline.sharding.survey import Group

if TYPE_CHECKING:
    import pyarrow as pa


def with_kept_fields(job: Job, group: Group, records: list[np.ndarray], extras: "pa.Table | None") -> "pa.Table":
    """`records` has each span's numbers, as its part counts them. A field that a source does not keep is null."""
    import pyarrow as pa

    from tokenize_pipeline.filters.field_files import load_types, read_fields

    types = load_types(job.catalog.kept_types)
    pieces: dict[str, list[pa.Array]] = {name: [] for name in types}
    for span, numbers in zip(group, records, strict=True):
        kept = job.catalog.parts[span.part].kept
        own = {name: types[name] for name in kept.names} if kept else {}
        tables = list(read_fields(job.cache / kept.path, numbers, own)) if kept else []
        for name, kind in types.items():
            pieces[name] += (
                [one for table in tables for one in table[name].chunks]
                if name in own
                else [pa.nulls(len(numbers), kind)]
            )
    columns = dict(zip(extras.column_names, extras.columns, strict=True)) if extras else {}
    columns |= {name: pa.concat_arrays(arrays) for name, arrays in pieces.items()}
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def kept_columns(extras: "pa.Table") -> dict[str, Any]:
    return {kept_column(name): extras[name] for name in extras.column_names if not name.startswith(" ")}
