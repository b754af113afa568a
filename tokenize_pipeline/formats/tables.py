"""The two tables that say where each token of a split came from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenize_pipeline.store.arrays import strings_to_arrow, to_arrow
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sink import FileFacts

DOCUMENTS = "documents.parquet"
PIECES = "pieces.parquet"


def write_table(target: Location, columns: dict[str, np.ndarray], names: Sequence[str] = ()) -> FileFacts:
    """The column `file` holds positions in the list of names, and is written as those names."""
    arrays = {name: to_arrow(values) for name, values in columns.items()}
    if "file" in arrays:
        arrays["file"] = pa.DictionaryArray.from_arrays(arrays["file"], strings_to_arrow([n.encode() for n in names]))
    with target.create(durable=True) as sink:
        table = pa.Table.from_arrays(list(arrays.values()), list(arrays))
        pq.write_table(table, sink, use_dictionary=["file"], write_statistics=False, store_schema=False)
    return sink.facts


def open_parquet(file: Location) -> pq.ParquetFile:
    """Read it without threads: one of Arrow's that lets go of the map while Python exits aborts the process."""
    return pq.ParquetFile(pa.BufferReader(file.mapped()), pre_buffer=False)


def read_numbers(file: Location, *names: str) -> list[np.ndarray]:
    table = open_parquet(file).read(list(names), use_threads=False)
    return [np.concatenate([np.zeros(0, np.int64), *map(np.from_dlpack, table[name].chunks)]) for name in names]


def read_rows(file: Location, rows: list[int]) -> list[dict[str, Any]]:
    table = open_parquet(file).read(use_threads=False)
    return [table.slice(row, 1).to_pylist()[0] for row in rows]
