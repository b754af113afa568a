"""The elements of a JSON array that may be larger than memory."""

import json
import re
from collections.abc import Generator
from typing import Any

import orjson

from tokenize_pipeline.corpus.files import ReadOptions
from tokenize_pipeline.corpus.readers.base import too_large
from tokenize_pipeline.corpus.streams import Chunks, Unreadable, peek

TOO_DEEP = "the JSON nests too deeply; the limit is 500 levels. Flatten the record"
_OPENING = re.compile(rb'\s*(\{\s*"[^"]*"|")')
_SEPARATOR = re.compile(r"[ \t\r\n]*([,\]]?)[ \t\r\n]*")


def array_elements(chunks: Chunks, options: ReadOptions) -> Generator[list[Any], None, bytes]:
    """Returns what it has read beyond the array. `buffer` always starts where an element should."""
    before, _, buffer = next(chunks).partition(b"[")
    line, started = 1 + before.count(b"\n"), False
    values: list[Any]
    while True:
        # At least as much again, so that a long element is scanned only a few times.
        more = peek(chunks, max(1, len(buffer)))
        buffer += more
        if not started and buffer.lstrip().startswith(b"]"):
            values, used, closed = [], buffer.index(b"]") + 1, True
        else:
            values, used, closed = _at_once(buffer) or _one_by_one(buffer, line, at_end=not more)
        yield values
        line, buffer, started = line + buffer.count(b"\n", 0, used), buffer[used:], started or bool(values)
        if closed:
            return buffer
        if not values and len(buffer) > options.max_document_size:
            raise Unreadable(too_large(options).reason, line)


def _at_once(buffer: bytes) -> tuple[list[Any], int, bool] | None:
    """Guess that the last element starts as the first does. If all before it parses, the guess was right."""
    opening = _OPENING.match(buffer)
    comma = buffer.rfind(b",", 0, buffer.rfind(opening[1])) if opening else -1
    try:
        values = orjson.loads(b"".join([b"[", memoryview(buffer)[:comma], b"]"])) if comma > 0 else None
    except orjson.JSONDecodeError:
        return None
    return (values, comma + 1, False) if values else None


def _one_by_one(buffer: bytes, line: int, at_end: bool) -> tuple[list[Any], int, bool]:
    """The whole elements, the bytes that they take, and whether the array ends there."""
    text, scan = buffer.decode(errors="surrogateescape"), json.JSONDecoder().raw_decode
    values, position, closed = [], len(text) - len(text.lstrip()), False
    try:
        while not closed:
            value, end = scan(text, position)
            after: Any = _SEPARATOR.match(text, end)
            if not after[1]:
                raise json.JSONDecodeError("Expecting a comma", text, after.end())
            values.append(value)
            position, closed = after.end(), after[1] == "]"
    except json.JSONDecodeError as error:
        # Only a fault at the very end can be an element that the buffer cuts short.
        if at_end or not (error.msg.startswith("Unterminated") or error.pos > len(text) - 16):
            reason = f"invalid JSON ({error.msg.removesuffix(' at')}). Mend it, or fetch a cut-off file again"
            raise Unreadable(reason, line + error.lineno - 1) from None
    except (RecursionError, ValueError) as error:
        reason = TOO_DEEP if isinstance(error, RecursionError) else str(error)
        raise Unreadable(reason, line + text.count("\n", 0, position)) from None
    return values, len(buffer) - len(text[position:].encode(errors="surrogateescape")), closed
