"""Some fields of every record in one range of an input file. They depend on no tokenizer and no language.

    chunks, each an Arrow stream | summary (JSON) | summary's length (u64)

A field's type is known only at the end, so each chunk has its own, and is converted when it is read.
"""

import bisect
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tokenize_pipeline.corpus.readers.base import Batch, Fields
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.filters.types import common_type, conform, to_column
from tokenize_pipeline.store.arrays import to_arrow
from tokenize_pipeline.store.footers import read_footer, write_footer
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sink import FileFacts, Sink

RECORD = " record"  # No field's name starts with a space.
_CHUNK_RECORDS, _CHUNK_BYTES = 1 << 15, 16 << 20


class Chunk(NamedTuple):
    start: int
    end: int
    last_record: int


@dataclass(frozen=True)
class FieldsSummary:
    chunks: list[Chunk]
    schema: bytes
    absent: list[str]  # The fields that no record has.
    body: FileFacts

    @property
    def types(self) -> dict[str, pa.DataType]:
        return load_types(self.schema)


def dump_types(types: dict[str, pa.DataType]) -> bytes:
    return pa.schema(types).serialize().to_pybytes()


def load_types(schema: bytes) -> dict[str, pa.DataType]:
    return {field.name: field.type for field in pa.ipc.read_schema(pa.py_buffer(schema))}


class FieldCollector:
    """Gathers the fields of batches into tables."""

    def __init__(self, names: Sequence[str]) -> None:
        self.types = dict.fromkeys(names, pa.null())  # Of all that was taken.
        self.absent = set(names)
        self.records: list[int] = []
        self.bytes = 0
        self._pieces: dict[str, list[Any]] = {name: [] for name in names}

    def add(self, batch: Batch) -> None:
        self.records += batch.records
        for fields in batch.fields or [Fields(len(batch.records), {})]:
            self.absent -= fields.columns.keys()
            for name, pieces in self._pieces.items():
                values = fields.columns[name] if name in fields.columns else [None] * fields.records
                # An estimate, from a few of the values.
                self.bytes += 16 * len(str(values[::16])) if isinstance(values, list) else values.nbytes
                if pieces and _is_json(values) and _is_json(pieces[-1][-16:]):
                    pieces[-1] += values
                else:
                    pieces.append(values.copy() if isinstance(values, list) else values)

    def take(self) -> pa.Table:
        """The records since the last call, as they are stored."""
        columns = {RECORD: to_arrow(np.array(self.records, np.int64))}
        for name, pieces in self._pieces.items():
            arrays, kinds = zip(*map(to_column, pieces or [[]]), strict=True)
            stored = common_type(array.type for array in arrays)
            columns[name] = pa.concat_arrays([conform(array, stored) for array in arrays])
            self.types[name] = common_type([self.types[name], *kinds])
            pieces.clear()
        self.records, self.bytes = [], 0
        return pa.Table.from_arrays(list(columns.values()), list(columns))


def _is_json(values: Any) -> bool:
    """Such values are converted together, however many small members of an archive they come from."""
    return isinstance(values, list) and bytes not in map(type, values)


def with_types(stored: pa.Table, types: dict[str, pa.DataType]) -> pa.Table:
    """Those fields, after the record's number."""
    columns = [conform(stored[name].combine_chunks(), kind) for name, kind in types.items()]
    return pa.Table.from_arrays([stored[RECORD], *columns], [RECORD, *types])


class FieldsWriter:
    def __init__(self, sink: Sink, names: Sequence[str]) -> None:
        self._sink, self._collector = sink, FieldCollector(names)
        self._chunks: list[Chunk] = []

    def add(self, batch: Batch) -> None:
        self._collector.add(batch)
        if len(self._collector.records) >= _CHUNK_RECORDS or self._collector.bytes >= _CHUNK_BYTES:
            self._write_chunk()

    def finish(self) -> None:
        if self._collector.records:
            self._write_chunk()
        absent = sorted(self._collector.absent) if self._chunks else []
        types = dump_types(self._collector.types)
        write_footer(self._sink, FieldsSummary(self._chunks, types, absent, self._sink.facts))

    def _write_chunk(self) -> None:
        start, last, table = self._sink.size, self._collector.records[-1], self._collector.take()
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_stream(buffer := pa.BufferOutputStream(), table.schema, options=options) as writer:
            writer.write_table(table)
        self._sink.write(buffer.getvalue())
        self._chunks.append(Chunk(start, self._sink.size, last))


@contextlib.contextmanager
def write_fields(place: Location, names: Sequence[str]) -> Iterator[FieldsWriter]:
    with place.create() as sink:
        yield (writer := FieldsWriter(sink, names))
        writer.finish()


def read_fields_summary(place: Location, check: bool = True) -> FieldsSummary | None:
    """None if the file is absent or damaged."""
    footer = read_footer(FieldsSummary, place)
    if footer is None or (check and place.checksum(footer.start) != footer.content.body.xxh3_128):
        return None
    return footer.content


def read_fields(place: Location, records: np.ndarray, types: dict[str, pa.DataType]) -> Iterator[pa.Table]:
    """The rows of some records, which are in order and may repeat, a chunk at a time."""
    summary = read_fields_summary(place, check=False)
    if summary is None:
        raise PipelineError(f"{place} was changed during the run. Run again to rebuild it.")
    while len(records):
        chunk = summary.chunks[bisect.bisect_left(summary.chunks, records[0], key=lambda one: one.last_record)]
        options = pa.ipc.IpcReadOptions(use_threads=False)
        stored = pa.ipc.open_stream(place.read(chunk.start, chunk.end), options=options).read_all()
        own, records = np.split(records, [records.searchsorted(chunk.last_record, "right")])
        if len(own) != len(stored) or not np.diff(own).all():
            stored = stored.take(to_arrow(np.from_dlpack(stored[RECORD].chunk(0)).searchsorted(own)))
        yield with_types(stored, types)
