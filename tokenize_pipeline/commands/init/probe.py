"""Looking into one file, or one member of an archive, for the settings that read its text."""

import codecs
import itertools
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tokenize_pipeline.commands.init import evidence
from tokenize_pipeline.commands.init.chats import find_conversations
from tokenize_pipeline.commands.init.evidence import Unclear
from tokenize_pipeline.commands.init.languages import language_field
from tokenize_pipeline.corpus.files import WHOLE_RECORD, Kind, ReadOptions, kind_of
from tokenize_pipeline.corpus.readers.base import Bad, Input, read_batches
from tokenize_pipeline.corpus.readers.json_files import HoldsRecords, lists_in
from tokenize_pipeline.corpus.readers.plain_text import starts_like_json, unix_line_ends
from tokenize_pipeline.corpus.streams import Unreadable, peek
from tokenize_pipeline.names import held_out_named_in, split_named_in
from tokenize_pipeline.quantities import first_few

LONG_TEXT_BYTES = 1 << 20
_RECORDS = 50
_MARKERS = re.compile(r"<\|end_?of_?text\|>|</s>|(?i:<eos>|\[eos\]|<eod>)")
_MARKER_LINE = re.compile(rf"(?m)^[ \t]*({_MARKERS.pattern})[ \t]*$")

Opener = Callable[[ReadOptions], AbstractContextManager[Input]]


@dataclass(frozen=True)
class Reading:
    settings: dict[str, Any] = field(default_factory=dict)
    texts: tuple[str, ...] = ()  # The starts of its first documents.
    is_plain: bool = False
    is_sniffed: bool = False  # Nothing but the content says that it is data.
    is_unusual: bool = False  # Its field has none of the names that text usually has.
    is_one_record: bool = False
    cut: str | None = None  # How a long plain text falls into documents.
    language_field: str | None = None


class NoText(NamedTuple):
    reason: str


# None for a file with nothing in it. Several readings take different parts of one file.
Verdict = tuple[Reading, ...] | NoText | None


def probe(name: str, opener: Opener, wanted_field: str | None) -> Verdict:
    """Raises Unclear or Unreadable."""
    kind, settings = kind_of(name), {}
    if kind.format in ("npy", "npz", "dat", "wet"):
        return _probe_fixed(kind, opener)
    options = ReadOptions(Kind(kind.format or "text", kind.compression), text_field=WHOLE_RECORD)
    if kind.format not in ("parquet", "arrow"):
        with opener(options) as source:
            head = peek(source.chunks(), LONG_TEXT_BYTES + 1)
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            settings["encoding"] = "utf-16"
            head, options = head.decode("utf-16", "replace").encode(), replace(options, encoding="utf-16")
        if not (head := head.removeprefix(codecs.BOM_UTF8)).strip():
            return None
        if kind.format in (None, "text", "raw_lines"):
            format = "parquet" if head.startswith(b"PAR1") else "json" if starts_like_json(head) else None
            if not format:
                return _probe_plain(head, kind, settings)
            settings["format"] = "jsonl" if re.match(rb"\s*\{.*\}\s*\n", head) else format
            options = replace(options, kind=Kind(settings["format"], kind.compression))
        elif kind.format == "jsonl" and head.lstrip().startswith(b"[") and starts_like_json(head):
            settings["format"] = "json"
            options = replace(options, kind=Kind("json", kind.compression))
    verdict = _probe_records(opener, options, wanted_field)
    if verdict is None or isinstance(verdict, NoText):
        return verdict
    return tuple(replace(reading, settings=settings | reading.settings) for reading in verdict)


def _probe_fixed(kind: Kind, opener: Opener) -> Verdict:
    """Formats that leave nothing to choose."""
    if ReadOptions(kind).traits.holds_ids:
        return (Reading(),)
    texts = _first_records(opener, ReadOptions(kind))
    return (Reading(texts=_starts(texts)),) if texts else None


def _probe_plain(head: bytes, kind: Kind, settings: dict[str, Any]) -> Verdict:
    text = (unix_line_ends(head) if b"\n" in head else head.replace(b"\r", b"\n")).decode(errors="replace")
    lines = [line for line in text[:20_000].splitlines() if line.strip()]
    if not kind.format and ("\0" in text or 20 * text.count("\ufffd") > len(text)):
        return NoText("not text, in an unknown format")
    if evidence.is_list_of_names(text):
        return NoText("ids, URLs, checksums or a log")
    if len(lines) >= 50 and not any(map(evidence.is_prose_or_code, lines)):
        return NoText("a list of words")
    if re.match(r"\s*(<doc |<\?xml|<!(?i:doctype)|<html|WARC/1)", text) and kind.format != "text":
        return NoText("markup, from which the text must first be taken out")
    if not kind.format:
        if not evidence.is_prose_or_code(text):
            return NoText("no prose or code, in an unknown format")
        settings = settings | {"format": "text"}
    if marker := _MARKER_LINE.search(text):
        settings = settings | {"separator": marker[1]} | ({"format": "text"} if kind.format == "raw_lines" else {})
        texts = [piece.strip("\n") for piece in _MARKER_LINE.split(text, 3)[:6:2]]
        return (Reading(settings, _starts(texts), True, not kind.format),)
    if text.count("<|endoftext|>") > 1:
        raise Unclear("<|endoftext|> stands inside its lines. If it ends documents, give it a line of its own")
    if kind.format == "raw_lines":
        return (Reading(settings, _starts(lines)),)
    is_long = len(head) > LONG_TEXT_BYTES and not _is_wrapped(text)
    cut = ("paragraph" if re.search(r"\S\n[ \t]*\n\s*\S", text) else "line") if is_long else None
    return (Reading(settings, _starts([text]), True, not kind.format, cut=cut),)


def _is_wrapped(text: str) -> bool:
    """A book's lines are broken at one width, in the middle of sentences."""
    lines = [line for line in text.split("\n") if line.strip()]
    full = [line for line in lines if 55 <= len(line) <= 80 and line.rstrip()[-1] not in ".!?"]
    return "\n\n" in text and 2 * len(full) > len(lines)


def _probe_records(opener: Opener, options: ReadOptions, wanted: str | None) -> Verdict:
    try:
        records = _first_records(opener, options)
    except HoldsRecords as found:  # It is too large to parse whole.
        lists = {key: _first_records(opener, replace(options, records_field=key)) for key in found.keys}
        return _probe_lists(lists, wanted) or NoText(f"no text in {first_few(list(map(repr, lists)))}")
    if not records:
        return None
    if options.kind.format in ("csv", "tsv") and not wanted and any(map(_is_sentence, records[0])):
        raise Unreadable(
            "its first row looks like data. Add a row of column names above it; or, if it is the header, "
            "set `text_field`"
        )
    is_object = options.kind.format == "json" and len(records) == 1 and isinstance(records[0], dict)
    if is_object and not _is_array(opener, options) and (inside := _probe_object(records[0], wanted)):
        return inside
    if reading := _reading_of(records, wanted):
        return (replace(reading, is_one_record=is_object),)
    names = first_few([repr(name[:40]) for name in evidence.field_values(records)], 12) or "none"
    return NoText(f"no field {wanted!r} among {names}" if wanted else f"no prose or code in the fields {names}")


def _is_sentence(name: str) -> bool:
    return evidence.is_prose_or_code(name) and (len(name) > 80 or (name.endswith((".", "!")) and name.count(" ") > 2))


def _is_array(opener: Opener, options: ReadOptions) -> bool:
    with opener(options) as source:
        return peek(source.utf8(by_line=False), 4096).lstrip().startswith(b"[")


def _probe_object(record: dict[str, Any], wanted: str | None) -> tuple[Reading, ...]:
    """The lists of records in it, if it is not itself one."""
    if not wanted and find_conversations([record]):
        return ()
    lists = dict(lists_in(record))
    readings = _probe_lists({key: items[:_RECORDS] for key, items in lists.items()}, wanted)
    own = {key: value for key, value in record.items() if isinstance(value, str)}
    name = wanted if wanted in own else next((key for key in own if key in evidence.USUAL_FIELDS), None)
    for reading in readings:
        key = reading.settings["records_field"]
        if name and reading.settings.get("text_field", "text") == name and isinstance(lists[key][0], dict):
            raise Unclear(f"the object has {name!r}, and so has each item of its list {key!r}")
        columns = sum(isinstance(value, list) and len(value) == len(lists[key]) for value in record.values())
        if not name and isinstance(lists[key][0], str) and columns < len(record):
            raise Unclear(f"the list {key!r} may hold documents, or the paragraphs of one")
    return () if name else readings


def _probe_lists(lists: dict[str, list[Any]], wanted: str | None) -> tuple[Reading, ...]:
    readings = []
    for key, items in lists.items():
        is_column = bool(items) and isinstance(items[0], str)
        if is_column and not evidence.text_field([{key: item} for item in items], wanted):
            continue
        if reading := _reading_of(items, None if is_column else wanted):
            split = {"split": held_out_named_in(key)} if held_out_named_in(key) else {}
            readings.append(replace(reading, settings={"records_field": key, **reading.settings, **split}))
    keys = [reading.settings["records_field"] for reading in readings]
    if len(keys) > 1 and not all(map(split_named_in, keys)):
        raise Unclear(f"the lists {first_few(list(map(repr, keys)))} all hold text")
    return tuple(readings)


def _reading_of(records: list[Any], wanted: str | None) -> Reading | None:
    if not wanted and (chats := find_conversations(records)):
        names, texts = chats[0], [conversation.text for conversation in chats[1]]
        settings = {"messages_field": list(names) if len(names) > 1 else names[0]}
        return Reading(settings, _starts(texts), language_field=language_field(records))
    if not (name := evidence.text_field(records, wanted)):
        return None
    return Reading(
        {} if name == "text" else {"text_field": name},
        _starts(evidence.field_values(records)[name]),
        is_unusual=not wanted and name.rpartition(".")[2].lower() not in evidence.USUAL_FIELDS,
        language_field=language_field(records),
    )


def _first_records(opener: Opener, options: ReadOptions) -> list[Any]:
    records: list[Any] = []
    with opener(options) as source:
        try:
            for batch in read_batches(source):
                records += batch.texts[:_RECORDS]
                if len(records) >= _RECORDS:
                    break
        except Unreadable:
            if not records:  # A later fault is for the run to report.
                raise
    good = [record for record in records if not isinstance(record, Bad)]
    if records and not good:
        raise Unreadable(records[0].reason)
    # A JSON line in the wrong encoding comes as its bytes.
    if good and options.text_field == WHOLE_RECORD and all(isinstance(record, bytes) for record in good):
        raise Unreadable("it is not UTF-8. Set `encoding`, for example to cp1252")
    return good[:_RECORDS]


def _starts(values: list[Any]) -> tuple[str, ...]:
    texts = (text[:300] for text in map(evidence.as_string, values) if text.strip())
    return tuple(itertools.islice(texts, 3))
