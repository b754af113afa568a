"""JSON Lines and JSON arrays."""

import codecs
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from tokenize_pipeline.corpus.files import ReadOptions
from tokenize_pipeline.corpus.readers.base import Bad, Batch, Input, missing_field
from tokenize_pipeline.corpus.readers.json_arrays import TOO_DEEP, array_elements
from tokenize_pipeline.corpus.streams import Chunks, Unreadable, peek

_BLANK = object()


def read_json(source: Input) -> Iterator[Batch]:
    """A .json file is one array or, as in C4, an object on each line."""
    chunks = source.utf8(by_line=False)
    head = peek(chunks, 4096)
    chunks = itertools.chain([head], chunks)
    if head.lstrip().startswith(b"["):
        return _read_array(source, chunks)
    if re.match(rb'\s*\{\s*\n|\s*\{\s*"[^"\n]*"\s*:\s*\[\s*\{', head) and not _has_text(head, source.options):
        raise Unreadable("it holds one JSON object, not a list of records. Save it as an array or as JSON Lines")
    return _read_lines(source, chunks)


def read_json_lines(source: Input) -> Iterator[Batch]:
    return _read_lines(source, source.utf8())


def _has_text(head: bytes, options: ReadOptions) -> bool:
    return not isinstance(_field(_parse(head.partition(b"\n")[0]), "text_field", options.text_field), Bad)


def _read_lines(source: Input, chunks: Chunks) -> Iterator[Batch]:
    for numbers, lines, *_ in source.numbered_lines(chunks):
        try:
            values = list(map(orjson.loads, lines))
        except orjson.JSONDecodeError:
            parsed = [
                (n, value) for n, line in zip(numbers, lines, strict=True) if (value := _parse(line)) is not _BLANK
            ]
            numbers, values = [n for n, _ in parsed], [value for _, value in parsed]
        yield _pick(numbers, values, source.options)


def _parse(line: bytes | Bad) -> Any:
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
        return Bad(f"invalid JSON ({where}). Each line must hold one whole record; for an array, set `format: json`")


def _pick(numbers: Sequence[int], values: list[Any], options: ReadOptions) -> Batch:
    def column(setting: str, name: str) -> list[Any]:
        try:
            return [value[name] for value in values]
        except (KeyError, TypeError):
            return [_field(value, setting, name) for value in values]

    languages = column("language_field", options.language_field) if options.language_field else None
    return Batch(numbers, column("text_field", options.text_field), languages)


def _field(value: Any, setting: str, name: str) -> Any:
    if isinstance(value, Bad) or (isinstance(value, str | bytes) and setting == "text_field"):
        return value
    if not isinstance(value, dict):
        return Bad("the record is no JSON object. If the file is one array, set `format: json`")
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


def _read_array(source: Input, chunks: Chunks) -> Iterator[Batch]:
    count = 0
    for values in array_elements(chunks, source.options):
        yield _pick(range(count + 1, count + 1 + len(values)), values, source.options)
        count += len(values)
