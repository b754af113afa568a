"""Whether values are text to train on: prose or code, and not ids, URLs, checksums or other notes about it."""

import json
import re
from collections.abc import Iterator
from typing import Any

# In the order in which one is preferred to another.
USUAL_FIELDS = (
    "text",
    "content",
    "raw_content",
    "contents",
    "body",
    "document",
    "article",
    "story",
    "code",
    "markdown",
)
_NOTE_WORDS = {
    *("id", "url", "uri", "link", "path", "file", "filename", "name", "title", "headline", "subject", "author"),
    *("authors", "creator", "publisher", "license", "licence", "licenses", "rights", "copyright", "citation"),
    *("description", "source", "date", "time", "timestamp", "created", "added", "tags", "keywords", "category"),
    *("categories", "subjects", "label", "labels", "agent", "error", "reason", "status", "note", "notes", "meta"),
    *("metadata", "headers", "address", "location", "venue", "journal", "topic", "html"),
}
_UNSPACED = re.compile(r"[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_WORD = re.compile(r"\W*[^\d\s_/\\=@:.]*[^\W\d_][^\d\s_/\\=@:.]*\W*")
_IDENTIFIER = re.compile(
    r"\w+://\S+|www\.\S+|<?urn:\S+|\S+@\S+\.\w+|[\w.-]*/\S*\.\w{1,8}|[\w.-]+\.(jsonl?|txt|csv|parquet|gz|zst)"
    r"|(\w+:)?(?=\S*\d)[\w+/=.:-]{12,}|[a-z]+[-_]\d+|[-+\d.,:/ TZe]+",
    re.ASCII,
)
_LISTED = re.compile(
    r"[0-9a-fA-F]{32,}\s|(MD5|SHA\d+) \(|\[?\d{4}-\d\d-\d\d[ T]\d\d:\d\d|Mozilla/\d"
    r"|(Mon|Tue|Wed|Thu|Fri|Sat|Sun),? (\d|\w{3} +\d)"
)
_CODE = re.compile(r"[;{}:)]\s*\n|\n[ \t]+\S|\w\(.*\)|\w = \S|#include|\bimport \w")
_SAMPLED_CHARACTERS = 2000


class Unclear(Exception):
    """What was seen, where it allows more than one reading."""


def is_prose_or_code(text: str) -> bool:
    if text.lstrip()[:1] in "{[" and _is_json(text):
        return False
    text = text[:_SAMPLED_CHARACTERS]
    if is_list_of_names(text):
        return False
    pieces = text.split()
    words = sum(bool(_WORD.fullmatch(piece)) for piece in pieces)
    return len(_UNSPACED.findall(text)) >= 4 or (words >= 3 and 2 * words >= len(pieces)) or bool(_CODE.search(text))


def is_list_of_names(text: str) -> bool:
    """Whether most lines are a URL, a path, an id, a number, a checksum, a time or an entry of a log."""
    lines = [line.strip() for line in text[: 10 * _SAMPLED_CHARACTERS].splitlines() if line.strip()]

    def is_name(line: str) -> bool:
        return bool(_LISTED.match(line)) or all(map(_IDENTIFIER.fullmatch, line.split()))

    return 2 * sum(map(is_name, lines)) > len(lines)


def text_field(records: list[Any], wanted: str | None = None) -> str | None:
    """The one field that holds the text. A record that is a string has it under the usual name."""
    values = field_values(records)
    if wanted:
        return wanted if wanted in values else None
    are_named = any(isinstance(record, dict) for record in records)
    texts = {
        name: found for name in values if (found := [text for text in map(as_string, values[name]) if text.strip()])
    }
    prose = [name for name in texts if _mostly_prose(values[name])]
    for usual in USUAL_FIELDS:
        for name in sorted(texts, key=lambda name: name.count(".")):
            # Under the name `text`, a short phrase is evidence enough.
            if name.rpartition(".")[2].lower() == usual and (
                name in prose or (usual == "text" and are_named and not is_list_of_names("\n".join(texts[name])))
            ):
                if usual in ("text", "content", "raw_content") or not (others := _not_notes(prose, name)):
                    return name
                raise Unclear(f"the fields {', '.join(map(repr, [name, *others]))} all hold text")
    if len(candidates := _not_notes(prose)) > 1:
        raise Unclear(f"the fields {', '.join(map(repr, candidates))} all hold text")
    return candidates[0] if candidates else None


def field_values(records: list[Any]) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for record in records:
        for name, value in _fields(record if isinstance(record, dict) else {"text": record}, ""):
            values.setdefault(name, []).append(value)
    return values


def as_string(value: Any) -> str:
    """As it would be read. Empty for a value that is no text."""
    if isinstance(value, list):
        return "\n\n".join(value) if all(isinstance(item, str) for item in value) else ""
    if isinstance(value, bytes):
        return "" if b"\0" in value else value.decode(errors="replace")
    return value if isinstance(value, str) else ""


def _mostly_prose(values: list[Any]) -> bool:
    """A list is judged by its items, since tags or tokens would pass for prose when joined."""
    items = (item for value in values for item in (value[:20] if isinstance(value, list) else [value]))
    texts = [text for text in map(as_string, items) if text.strip()]
    return 2 * sum(map(is_prose_or_code, texts)) >= len(texts)


def _fields(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < 2:
            yield from _fields(value, f"{prefix}{key}.")
        elif key:
            yield f"{prefix}{key}", value


def _not_notes(names: list[str], besides: str = "") -> list[str]:
    def is_note(name: str) -> bool:
        steps = [re.findall(r"[a-z]+|[A-Z][a-z]+|[A-Z]+", step) or [""] for step in name.split(".")]
        return any(words[-1].lower() in _NOTE_WORDS for words in steps)

    return [name for name in names if name != besides and not is_note(name)]


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
