"""JSON Lines, and the fields of any record that is a mapping."""

import codecs
import json
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from tokenize_pipeline.corpus.files import WHOLE_RECORD, ReadOptions
from tokenize_pipeline.corpus.readers.base import Bad, Batch, Fields, Input, missing_field
from tokenize_pipeline.corpus.readers.json_arrays import TOO_DEEP
from tokenize_pipeline.corpus.streams import Chunks

_BLANK, _ABSENT = object(), object()
_SHAPES = {list: "a list", type(None): "null", bool: "true or false", str: "a string"}
_AS_RECORDS = "Save each record as an object; or, if a JSON Lines file is really one array, set `format: json`"


def read_json_lines(source: Input) -> Iterator[Batch]:
    return read_lines(source, source.utf8())


def read_lines(source: Input, chunks: Chunks) -> Iterator[Batch]:
    options = source.options
    wants_only_text = options.text_field != WHOLE_RECORD and not (options.fields or options.language_field)
    for numbers, lines, *_ in source.numbered_lines(chunks):
        if wants_only_text and (texts := _texts(lines, options.text_field)):
            yield Batch(numbers, texts)
            continue
        try:
            values = list(map(orjson.loads, lines))
        except orjson.JSONDecodeError:
            parsed = [
                (n, value) for n, line in zip(numbers, lines, strict=True) if (value := parse_line(line)) is not _BLANK
            ]
            numbers, values = [n for n, _ in parsed], [value for _, value in parsed]
        yield pick_fields(numbers, values, options)


def _texts(lines: list[bytes], name: str) -> list[Any] | None:
    """None unless every line has the field. Each record is dropped at once, so that the next reuses its memory."""
    try:
        return list(map(operator.itemgetter(name), map(orjson.loads, lines)))
    except (orjson.JSONDecodeError, KeyError, TypeError):
        return None


def parse_line(line: bytes | Bad) -> Any:
    if isinstance(line, Bad):
        return line
    # Files joined with `cat` keep their byte-order marks.
    line = line.removeprefix(codecs.BOM_UTF8)
    if not line or line.isspace():
        return _BLANK
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            return Bad(TOO_DEEP)
    try:
        # Python writes NaN and lone surrogates, which orjson refuses even in a field that is never read.
        return json.loads(line.decode().rstrip("\r\n"))
    except UnicodeDecodeError:
        return line  # Reported as text in the wrong encoding.
    except RecursionError:
        return Bad(TOO_DEEP)
    except ValueError as error:
        where = (
            f"{error.msg.removesuffix(' at')} at column {error.colno}"
            if isinstance(error, json.JSONDecodeError)
            else error
        )
        return Bad(
            f"invalid JSON ({where}). Each line must hold one whole record; "
            "for an array or one object, set `format: json`"
        )


def pick_fields(numbers: Sequence[int], values: list[Any], options: ReadOptions) -> Batch:
    fields = [_fields(values, options.fields)] if options.fields else []
    if options.text_field == WHOLE_RECORD:
        return Batch(numbers, values, fields=fields)

    def column(setting: str, name: str) -> list[Any]:
        try:
            return [value[name] for value in values]
        except (KeyError, TypeError):
            return [field_of(value, setting, name) for value in values]

    languages = column("language_field", options.language_field) if options.language_field else None
    return Batch(numbers, column("text_field", options.text_field), languages, fields=fields)


def _fields(records: list[Any], names: Sequence[str]) -> Fields:
    columns = {}
    for name in names:
        try:
            columns[name] = [record[name] for record in records]
        except (KeyError, TypeError):
            found = [_find(record, name) for record in records]
            if any(value is not _ABSENT for value in found):
                columns[name] = [None if value is _ABSENT else value for value in found]
    objects = (record for record in records[:20] if isinstance(record, dict)) if len(columns) < len(names) else ()
    return Fields(len(records), columns, [name for record in objects for name in field_names(record)])


def _find(record: Any, name: str) -> Any:
    """Unlike `field_of`, it words no message, and finds nothing below a null."""
    for step in [name] if isinstance(record, dict) and name in record else name.split("."):
        record = record.get(step, _ABSENT) if isinstance(record, dict) else _ABSENT
    return record


def field_of(value: Any, setting: str, name: str) -> Any:
    if isinstance(value, Bad) or (isinstance(value, str | bytes) and setting == "text_field"):
        return value
    if not isinstance(value, dict):
        return Bad(f"the record is {_SHAPES.get(type(value), 'a number')}, not an object. {_AS_RECORDS}")
    if name in value:
        return value[name]
    found = value
    for step in name.split("."):
        if found is None:
            break
        if not isinstance(found, dict) or step not in found:
            return missing_field(setting, name, field_names(value))
        found = found[step]
    return found


def field_names(record: dict[str, Any]) -> list[str]:
    nested = [f"{outer}.{inner}" for outer, value in record.items() if isinstance(value, dict) for inner in value]
    return [*record, *nested]
