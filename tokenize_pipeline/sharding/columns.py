"""Some documents as columns of numbers: the form in which they pass through scratch files.

Whatever is not a number travels in one Arrow table, as the column `extras`.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from tokenize_pipeline.store.location import Location

EXTRAS = "extras"
SEGMENTS = " segments"  # Among the extras: the lengths of a document's sentences.
Columns = dict[str, Any]
_FEW_ROWS = 500


def size(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def take(columns: Columns, chosen: np.ndarray | slice) -> Columns:
    """`chosen` holds positions."""
    if isinstance(chosen, slice):
        return {name: values[chosen] for name, values in columns.items()}
    return {
        name: _take_extras(values, chosen) if name == EXTRAS else values[chosen] for name, values in columns.items()
    }


def concatenate(parts: Sequence[Columns]) -> Columns:
    if len(parts) == 1:
        return dict(parts[0])
    return {
        name: (_join_extras if name == EXTRAS else np.concatenate)([one[name] for one in parts]) for name in parts[0]
    }


def dump(columns: Columns) -> bytes:
    return msgspec.msgpack.encode(
        {
            name: ("", "", _dump_extras(values)) if name == EXTRAS else _narrow(values)
            for name, values in columns.items()
        }
    )


def load(data: bytes) -> Columns:
    found = msgspec.msgpack.decode(data, type=dict[str, tuple[str, str, memoryview]])
    return {
        name: np.frombuffer(raw, stored).astype(kind) if kind else _load_extras(bytes(raw))
        for name, (kind, stored, raw) in found.items()
    }


def write(place: Location, columns: Columns) -> Location:
    place.write(dump(columns))
    return place


def read(place: Location) -> Columns:
    return load(place.read())


def _narrow(values: np.ndarray) -> tuple[str, str, memoryview]:
    """Its type, and its numbers in the least type that holds them, which about halves the scratch files."""
    is_worth_it = len(values) > _FEW_ROWS and values.dtype.kind in "iu" and values.min() >= 0
    stored = np.ascontiguousarray(values, np.min_scalar_type(values.max()) if is_worth_it else values.dtype)
    return values.dtype.str, stored.dtype.str, stored.data


def _take_extras(table: Any, chosen: np.ndarray) -> Any:
    from tokenize_pipeline.store.arrays import to_arrow

    return table.take(to_arrow(chosen))


def _join_extras(tables: list[Any]) -> Any:
    import pyarrow as pa

    return pa.concat_tables(tables).combine_chunks()


def _dump_extras(table: Any) -> memoryview:
    import pyarrow as pa

    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue())


def _load_extras(data: bytes) -> Any:
    import pyarrow as pa

    return pa.ipc.open_stream(data).read_all()
