"""The Parquet tables that say where each token of a split came from. They pass a row group at a time."""

import bisect
import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenize_pipeline.store.arrays import strings_to_arrow, to_arrow
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sink import FileFacts

_GROUP_ROWS = 1 << 16  # A look-up decodes one group.


def names_column(numbers: np.ndarray, names: Sequence[str]) -> pa.Array:
    used = np.flatnonzero(np.bincount(numbers))
    positions, distinct = np.zeros(used[-1] + 1, np.int32), dict[str, int]()
    positions[used] = [distinct.setdefault(names[number], len(distinct)) for number in used.tolist()]
    dictionary = strings_to_arrow([name.encode() for name in distinct])
    return pa.DictionaryArray.from_arrays(to_arrow(positions[numbers]), dictionary)


class TableWriter(contextlib.ExitStack):
    def __init__(self, target: Location) -> None:
        super().__init__()
        self._target = target
        self._writer: pq.ParquetWriter | None = None

    def __enter__(self) -> Self:
        self._sink = self.enter_context(self._target.create(durable=True))
        return self

    def write(self, columns: Mapping[str, Any]) -> None:
        """Each column is a NumPy or an Arrow array. The first call fixes their types, also with no rows."""
        arrays = [to_arrow(values) if isinstance(values, np.ndarray) else values for values in columns.values()]
        table = pa.Table.from_arrays(arrays, list(columns))
        if self._writer is None:
            named = [field.name for field in table.schema if pa.types.is_dictionary(field.type)]
            options = {"use_dictionary": named, "write_statistics": ["row"], "store_schema": False}
            self._writer = self.enter_context(pq.ParquetWriter(self._sink, table.schema, **options))
        if len(table):
            self._writer.write_table(table, _GROUP_ROWS)

    @property
    def facts(self) -> FileFacts:
        return self._sink.facts


def open_parquet(file: Location) -> pq.ParquetFile:
    """Read it without threads: one of Arrow's that lets go of the map while Python exits aborts the process."""
    return pq.ParquetFile(pa.BufferReader(file.mapped()), pre_buffer=False)


def number_chunks(table: Location, *names: str) -> Iterator[list[np.ndarray]]:
    """Some columns of a table, which may be a folder of files."""
    for file in [table] if table.stat() else [table / name for name in table.children()]:
        for batch in open_parquet(file).iter_batches(_GROUP_ROWS, columns=list(names), use_threads=False):
            yield [np.from_dlpack(batch[name]) for name in names]


class TableReader:
    def __init__(self, file: Location) -> None:
        self._file = open_parquet(file)
        self._groups = [self._file.metadata.row_group(number) for number in range(self._file.num_row_groups)]
        self._firsts = list(itertools.accumulate((group.num_rows for group in self._groups), initial=0))
        self._read = functools.lru_cache(maxsize=2)(functools.partial(self._file.read_row_group, use_threads=False))

    def row(self, number: int) -> dict[str, Any]:
        group = bisect.bisect_right(self._firsts, number) - 1
        return self._read(group).slice(number - self._firsts[group], 1).to_pylist()[0]

    def rows_with(self, value: int) -> list[dict[str, Any]]:
        """Those whose first column, by which the table is sorted, has the value."""

        def column(group: int) -> np.ndarray:
            return np.from_dlpack(self._read(group).column(0).chunk(0))

        def least(group: int) -> int:
            statistics = self._groups[group].column(0).statistics
            return statistics.min if statistics else column(group)[0]

        groups, found = range(len(self._groups)), []
        for group in groups[
            max(0, bisect.bisect_left(groups, value, key=least) - 1) : bisect.bisect_right(groups, value, key=least)
        ]:
            first, last = column(group).searchsorted([value, value + 1]).tolist()
            found += self._read(group).slice(first, last - first).to_pylist()
        return found
