"""A SQL condition on one record's fields. DuckDB evaluates it, and can reach neither files nor the network."""

import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import duckdb
import orjson

from tokenize_pipeline.errors import BadData

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

_LOCKED_AWAY: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "threads": 1,
}
_CLOCKS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
# DuckDB calls these unstable only because they depend on the time zone, which is fixed here.
_BY_TIME_ZONE = {"make_timestamptz"}
_BEYOND_THE_RECORD = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window function",
    "STAR": "*",
    "POSITIONAL_REFERENCE": "a column's number",
    "PARAMETER": "a parameter",
}


class Condition(NamedTuple):
    text: str  # As it was written.
    sql: str  # With each dotted name as one column.
    fields: tuple[str, ...]


@functools.lru_cache
def parse_condition(text: str) -> Condition:
    """Refuses all but one expression that gives the same answer for a record every time."""
    parsed, plain = _syntax_tree(text), _syntax_tree("true")["statements"][0]["node"]
    if parsed["error"]:
        raise BadData(f"{text!r} is not valid SQL: {parsed['error_message']}. Write a condition such as `score >= 3`.")
    node = parsed["statements"][0]["node"] if len(parsed["statements"]) == 1 else {}
    chosen = node.get("select_list", [])
    if len(chosen) != 1 or chosen[0].get("alias") or node | {"select_list": plain["select_list"]} != plain:
        raise BadData(f"{text!r} is more than one condition. Write only what would follow WHERE.")
    fields: list[str] = []
    for one, variables in _expressions(chosen[0], frozenset()):
        if what := _BEYOND_THE_RECORD.get(one["class"]):
            raise BadData(f"{text!r} has {what}. A condition can use only the fields of one record, by name.")
        if name := _unrepeatable(one):
            raise BadData(
                f"{text!r} uses {name}, so it could keep other documents in each run. Write a fixed value in its "
                "place. To keep a random share, hash a field, as in `md5_number_lower(id::VARCHAR) % 10 = 0`."
            )
        if one["class"] == "COLUMN_REF" and one["column_names"][0].lower() not in variables:
            one["column_names"] = [".".join(one["column_names"])]
            fields += one["column_names"]
    if len({name.lower() for name in fields}) < len(set(fields)):
        raise BadData(f"{text!r} has names that differ only in case, which SQL cannot tell apart. Use one.")
    [(statement,)] = _ask("SELECT json_deserialize_sql(?::JSON)", orjson.dumps(parsed).decode())
    return Condition(text, statement.removeprefix("SELECT "), tuple(sorted(set(fields))))


def evaluate(condition: Condition, fields: "pa.Table") -> "np.ndarray":
    """For each row, whether the condition is true. Null is not."""
    import numpy as np

    try:
        with _database().cursor() as cursor:
            cursor.register("record", fields)
            cursor.sql(f"SELECT 1 FROM record WHERE {condition.sql}")  # Binding this refuses an aggregate.
            [kind] = map(str, cursor.sql(f"SELECT {condition.sql} FROM record").types)
            if kind != "BOOLEAN" and not any(str(fields[name].type) == "null" for name in condition.fields):
                raise BadData(f"{condition.text!r} gives {kind}, not true or false. Compare it with something.")
            answers = cursor.sql(f"SELECT (({condition.sql}) IS TRUE)::UTINYINT FROM record").to_arrow_table()
    except duckdb.Error as error:
        reason = str(error).partition("\n")[0].rpartition(" Error: ")[2].rstrip(".")
        types = ", ".join(f"{name} is {_describe(fields[name])}" for name in condition.fields)
        here = f"Here {types}. " if types else ""
        raise BadData(
            f"{condition.text!r} cannot be evaluated: {reason}. {here}To compare text as a number, write "
            "`TRY_CAST(name AS DOUBLE)`. A piece of text goes in 'single quotes'."
        ) from None
    return np.concatenate([np.zeros(0, np.uint8), *map(np.from_dlpack, answers.column(0).chunks)]).astype(bool)


def _describe(column: "pa.ChunkedArray") -> str:
    """Its type. One value such as N/A makes text of a column of numbers, so that value is named."""
    texts = column.drop_null().to_pylist() if str(column.type) == "string" else []
    odd = next((text for text in texts if not re.fullmatch(r"-?\d+(\.\d+)?", text, re.ASCII)), None)
    return str(column.type) if odd is None else f"{column.type} (it holds {odd[:40]!r})"


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config=_LOCKED_AWAY)
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; SET lock_configuration = true")
    return database


def _ask(query: str, *values: str) -> list[Any]:
    with _database().cursor() as cursor:
        return cursor.execute(query, values).fetchall()


def _syntax_tree(text: str) -> dict[str, Any]:
    return orjson.loads(_ask("SELECT json_serialize_sql(?::VARCHAR)", f"SELECT {text}")[0][0])


def _expressions(node: Any, variables: frozenset[str]) -> Iterator[tuple[dict[str, Any], frozenset[str]]]:
    """Each with the variables of the lambdas around it."""
    if isinstance(node, dict) and "class" in node:
        yield node, variables
        if node.get("syntax_type") == "LAMBDA_KEYWORD":
            own = (one.get("column_names", ()) for one, _ in _expressions(node["lhs"], variables))
            variables |= {name.lower() for names in own for name in names}
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _expressions(child, variables)


def _unrepeatable(node: dict[str, Any]) -> str | None:
    if node["class"] == "COLUMN_REF":
        return name if (name := ".".join(node["column_names"]).lower()) in _CLOCKS else None
    if node["class"] != "FUNCTION" or node["is_operator"]:
        return None
    name = node["function_name"].lower()
    is_since_today = name == "age" and len(node["arguments"]) == 1
    return f"{name}()" if is_since_today or name in _unrepeatable_functions() else None


@functools.cache
def _unrepeatable_functions() -> set[str]:
    """Those that have no stable form, and the macros that call them."""
    listed = _ask("SELECT function_name, stability, macro_definition FROM duckdb_functions()")
    stable = {name for name, stability, _ in listed if stability == "CONSISTENT"} | _BY_TIME_ZONE
    found = {name for name, stability, _ in listed if stability} - stable | _CLOCKS
    calls = {name: set(re.findall(r"(\w+)\(|(current_\w+)", body)) for name, _, body in listed if body}
    return found | {name for name, called in calls.items() if not found.isdisjoint(map("".join, called))}
