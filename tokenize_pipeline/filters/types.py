"""The type of a field. Whole numbers beside fractions are fractions, and any other mixture is text."""

import json
import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

_WHOLE = r"-?(?:0|[1-9]\d{0,17})"  # With a leading zero or more digits, it is an identifier.
_CELL_TYPES = (
    (pa.int64(), re.compile(_WHOLE, re.ASCII)),
    (pa.float64(), re.compile(rf"{_WHOLE}(?:\.\d+)?(?:[eE][-+]?\d{{1,2}})?|-?\.\d+", re.ASCII)),
    (pa.bool_(), re.compile("true|false|True|False|TRUE|FALSE")),
)
_MISFITS = (pa.ArrowException, OverflowError, UnicodeError, TypeError)


def to_column(values: "list[Any] | pa.Array") -> tuple[pa.Array, pa.DataType]:
    """The values as they are stored, and their type.

    Bytes are the cells of a table. They stay text, since a cell in another file may show that they are no numbers.
    """
    if isinstance(values, list):
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {bytes}:
            cells = [cell.decode(errors="replace") if cell else None for cell in values]
            filled = list(filter(None, cells))
            fitting = (kind for kind, pattern in _CELL_TYPES if all(map(pattern.fullmatch, filled)))
            return pa.array(cells, pa.string()), next(fitting, pa.string()) if filled else pa.null()
        try:
            # Arrow would take true for 1.0, and a string for a list of its letters.
            column = pa.array(values) if len(kinds) < 2 or kinds == {int, float} else _as_text(values)
        except _MISFITS:
            column = _as_text(values)
    else:
        column = _plain(values)
    column = column if _fits_parquet(column.type) else _as_text(column.to_pylist())
    return column, column.type


def common_type(kinds: Iterable[pa.DataType]) -> pa.DataType:
    known = [kind for kind in dict.fromkeys(kinds) if kind != pa.null()]
    if len(known) < 2:
        return known[0] if known else pa.null()
    if pa.uint64() in known:  # Arrow would choose int64, which cannot hold them all.
        return pa.string()
    try:
        return pa.unify_schemas([pa.schema({"": kind}) for kind in known], promote_options="permissive").types[0]
    except _MISFITS:
        return pa.string()


def conform(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """`kind` is the common type of this column and others."""
    if column.type == kind:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    return _as_text(column.to_pylist()) if kind == pa.string() else column.cast(kind, safe=False)


def _plain(column: pa.Array) -> pa.Array:
    """Without the forms that only change how a file stores it."""
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if column.type in (pa.large_string(), pa.string_view()):
        column = column.cast(pa.large_string()).view(pa.large_binary()).cast(pa.binary()).view(pa.string())
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        if column.type != pa.string():
            raise
        return _as_text(column.view(pa.binary()).to_pylist())
    return column


def _fits_parquet(kind: pa.DataType) -> bool:
    is_empty = pa.types.is_struct(kind) and not kind.num_fields
    inner = (kind.field(number).type for number in range(kind.num_fields))
    return not is_empty and not pa.types.is_union(kind) and all(map(_fits_parquet, inner))


def _as_text(values: list[Any]) -> pa.Array:
    def text(value: Any) -> str:
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        is_json = isinstance(value, bool | list | dict)
        return (
            (json.dumps(value, ensure_ascii=False, default=str) if is_json else str(value))
            .encode(errors="replace")
            .decode()
        )

    return pa.array([None if value is None else text(value) for value in values], pa.string())
