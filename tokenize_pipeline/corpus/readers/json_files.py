"""A .json file: one array, one record, one object that holds the records or, as in C4, an object on each line."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from tokenize_pipeline.corpus.files import WHOLE_RECORD, ReadOptions
from tokenize_pipeline.corpus.readers.base import Bad, Batch, Input, missing_field
from tokenize_pipeline.corpus.readers.json_arrays import TOO_DEEP, array_elements
from tokenize_pipeline.corpus.readers.json_records import field_of, parse_line, pick_fields, read_lines
from tokenize_pipeline.corpus.streams import Chunks, Unreadable, peek
from tokenize_pipeline.quantities import first_few, human_bytes

# As `records_field`: the file's object is itself the record, whatever lists it holds.
ITSELF = "."
_SECOND_LINE = re.compile(rb"[\r\n]\s*(\S[^\r\n]*)")
_KEY = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*(?=\S)')


class HoldsRecords(Unreadable):
    """An object that is no record, with the keys of the lists in it that may be records."""

    def __init__(self, keys: list[str]) -> None:
        remedy = f"Set `records_field` to the key of the records: {first_few(list(map(repr, keys)))}"
        super().__init__(
            f'it holds one JSON object with lists in it. {remedy}. If the object is one document, set it to "."'
        )
        self.keys = keys


def read_json(source: Input) -> Iterator[Batch]:
    options, chunks = source.options, source.utf8(by_line=False)
    head = peek(chunks, 4096)
    start = head.lstrip()[:1]
    if options.records_field not in (None, ITSELF) and start:
        return _read_array(source, *_enter(head, chunks, options))
    if start == b"[":
        return _read_array(source, itertools.chain([head], chunks), 0)
    while start == b"{" and not _SECOND_LINE.search(head.lstrip()) and len(head) <= options.max_document_size:
        if not (more := peek(chunks, len(head))):
            break
        head += more
    if start != b"{" or _is_lines(head.lstrip()):
        return read_lines(source, itertools.chain([head], chunks))
    return _read_object(source, head + peek(chunks, options.max_document_size + 1 - len(head)))


def _is_lines(head: bytes) -> bool:
    """Whether the first line is a whole record, or is a broken one with another below it."""
    if not (second := _SECOND_LINE.search(head)):
        return False
    first = head[: second.start()].rstrip()
    goes_on = first.endswith((b"[", b"{", b",", b":"))
    return not goes_on and (second[1].startswith(b"{") or not isinstance(parse_line(first), Bad))


def _read_object(source: Input, content: bytes) -> Iterator[Batch]:
    options = source.options
    if len(content) > options.max_document_size:
        if key := re.search(rb'"([^"\\]+)"\s*:\s*\[\s*[{"]', content[: 1 << 20]):
            raise HoldsRecords([key[1].decode(errors="replace")])
        limit = human_bytes(options.max_document_size)
        raise Unreadable(
            f"it holds one JSON object of more than {limit}. Raise `max_document_size`, or save JSON Lines"
        )
    record = parse_line(content)
    if isinstance(record, Bad):
        record = _syntax_fault(content) or record
    if isinstance(record, dict) and options.records_field != ITSELF:
        _check_is_record(record, options.text_field)
    yield pick_fields([1], [record], options)


def _syntax_fault(content: bytes) -> Bad | None:
    try:
        json.loads(content.decode(errors="replace"))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            reason = "more follows the JSON object. Put each object on a line of its own, as `jq -c .` does"
            raise Unreadable(reason, error.lineno) from None
        place = f"line {error.lineno}, column {error.colno}"
        return Bad(f"invalid JSON ({error.msg.removesuffix(' at')} at {place}). Mend it, or fetch a cut-off file again")
    except (RecursionError, ValueError):
        pass
    return None


def _check_is_record(record: dict[str, Any], text_field: str) -> None:
    """A whole data set in one object must pass neither for a document nor for one bad record."""
    if text_field == WHOLE_RECORD:
        return
    lists, text = dict(lists_in(record)), field_of(record, "text_field", text_field)
    if isinstance(text, list) and text:
        raise HoldsRecords([text_field])
    if holding := [key for key, items in lists.items() if not isinstance(field_of(items[0], "", text_field), Bad)]:
        raise HoldsRecords(holding)
    if isinstance(text, Bad) and 2 * len(str(lists)) > len(str(record)) and (keys := [*lists]):
        raise Unreadable(f"{text.reason}; or, if a list holds the records, `records_field` to {first_few(keys)}")
    nested = len(record) > 1 and all(isinstance(value, dict) for value in record.values())
    if isinstance(text, dict) or (isinstance(text, Bad) and nested):
        raise Unreadable(
            "it holds one JSON object of objects, keyed by column or by id. Save a list of records, as pandas does "
            'with orient="records"; or, if it is one document, set `text_field` to the dotted name of its text'
        )


def lists_in(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in record.items():
        if isinstance(value, list) and value and isinstance(value[0], dict | str):
            yield prefix + key, value
        elif isinstance(value, dict) and not prefix:
            yield from lists_in(value, f"{key}.")


def _enter(head: bytes, chunks: Chunks, options: ReadOptions) -> tuple[Chunks, int]:
    """The text from the list that `records_field` names, and the number of objects around that."""
    name = wanted = options.records_field or ""
    position, depth = 0, 1
    seen: list[str] = []
    text, scan = head.decode(errors="surrogateescape"), json.JSONDecoder().raw_decode
    if not text.lstrip().startswith("{"):
        raise Unreadable("it holds no JSON object, so `records_field` does not apply. Give it a source without that")
    while not text[position : position + 4096].lstrip().startswith("}"):
        try:
            if not (found := _KEY.match(text, position)):
                raise ValueError
            key, opening = json.loads(found[1]), text[found.end()]
            if key == wanted:
                if opening != "[":
                    raise Unreadable(f"{name!r} holds no list. Set `records_field` to the key of a list of records")
                passed = "\n" * text.count("\n", 0, found.end())  # So that a message has the file's line.
                return itertools.chain([(passed + text[found.end() :]).encode(errors="surrogateescape")], chunks), depth
            if wanted.startswith(f"{key}.") and opening == "{":
                wanted, position, depth, seen = wanted[len(key) + 1 :], found.end(), depth + 1, []
                continue
            end = scan(text, found.end())[1]
            if not text[end : end + 4096].lstrip().startswith((",", "}")):  # A number may go on in the next chunk.
                raise ValueError
            position = end
            seen.append(key)
        except RecursionError:
            raise Unreadable(TOO_DEEP) from None
        except ValueError:
            if len(head) > options.max_document_size:
                limit = human_bytes(options.max_document_size)
                reason = f"its first {limit} have no key {name!r}. Check `records_field`, or raise `max_document_size`"
                raise Unreadable(reason) from None
            if not (more := peek(chunks, len(head))):
                raise Unreadable(
                    "invalid JSON. Mend it, or fetch a cut-off file again", text.count("\n", 0, position) + 1
                ) from None
            head += more
            text = head.decode(errors="surrogateescape")
    raise Unreadable(missing_field("records_field", name, seen).reason)


def _read_array(source: Input, chunks: Chunks, depth: int) -> Iterator[Batch]:
    count = 0
    for values in _checked_to_the_end(chunks, source.options, depth):
        yield pick_fields(range(count + 1, count + 1 + len(values)), values, source.options)
        count += len(values)


def _checked_to_the_end(chunks: Chunks, options: ReadOptions, depth: int) -> Iterator[list[Any]]:
    rest = yield from array_elements(chunks, options)
    if not depth:
        if rest.strip() or any(chunk.strip() for chunk in chunks):
            raise Unreadable("there is more after the end of the JSON array. For JSON Lines, set `format: jsonl`")
        return
    rest += peek(chunks, options.max_document_size)
    if next(chunks, None):
        raise Unreadable(f"more than `max_document_size` follows the list {options.records_field!r}. Raise that")
    if not isinstance(parse_line(b'{"":' * depth + b"0" + rest), dict):
        raise Unreadable("the JSON object is cut off, or more follows it. Keep one whole object in each file")
