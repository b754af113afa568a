"""Tar and zip. Members are chosen and read as the files of a folder are.

Nothing is unpacked under a member's name. Records are numbered through the whole archive.
"""

import dataclasses
import functools
import io
from collections.abc import Callable, Iterator
from typing import Any

from tokenize_pipeline.corpus.files import Kind, ReadOptions, kind_of
from tokenize_pipeline.corpus.patterns import compile_excludes, spells_name
from tokenize_pipeline.corpus.readers.base import Batch, Fields, Input, read_batches, refuse_pointer
from tokenize_pipeline.corpus.readers.members import members_of
from tokenize_pipeline.corpus.readers.plain_text import unix_line_ends
from tokenize_pipeline.corpus.side_files import side_member, table_format, table_refusal
from tokenize_pipeline.corpus.streams import CHUNK_BYTES, Chunks, Unreadable, as_file, is_bare_utf8
from tokenize_pipeline.corpus.traits import TRAITS
from tokenize_pipeline.names import held_out_named_in
from tokenize_pipeline.quantities import counted

MAX_DEPTH = 3
_RECORD_BYTES = 64  # What a record takes beyond its text.
_TEXT = Kind("text", None)
_UNKNOWN = "with an unknown suffix; set `format` to read such"
_HELD_OUT = "named as held-out data; set `split: train`, or add a source with `members` and `split` for each split"


def read_archive(source: Input) -> Iterator[Batch]:
    if source.depth >= MAX_DEPTH:
        raise Unreadable(f"archives nest more than {MAX_DEPTH} deep. Unpack the outer ones")
    options = source.options
    text_is_whole = (options.documents, options.separator, options.encoding) == ("file", None, "utf-8")
    options_for = functools.cache(lambda kind: dataclasses.replace(options, kind=kind))
    found, unread = _Records(bool(options.fields)), _Unread()
    choose, any_read = _chooser(options, unread), False
    for name, content in members_of(source):
        if not (kind := choose(name, content is None)) or content is None:
            continue
        any_read = True
        for batch in _read_member(source, name, content, options_for(kind), text_is_whole and kind == _TEXT):
            found.add(name, batch)
            # At once for a large member, so that one past the limit is refused before its rest is skipped.
            if found.size > CHUNK_BYTES or not isinstance(content, bytes):
                yield found.take()
    yield found.take()
    if not any_read and not source.depth and unread.counts.keys() & {_UNKNOWN, _HELD_OUT}:
        raise Unreadable(f"none of its members is read. {'. '.join(unread.notes())}")
    source.notes += unread.notes()


def member_kind(name: str, options: ReadOptions) -> Kind:
    if options.kind.format == "jsonl_zst_tar":  # Its name says what the members are, whatever they are called.
        name += ".jsonl.zst"
    kind = kind_of(name, options.member_format)
    return kind._replace(format="text") if not kind.format and options.member_format == "lm_dataformat" else kind


def _chooser(options: ReadOptions, unread: "_Unread") -> Callable[[str, bool], Kind | None]:
    """The kind of each member that is to be read."""
    excluded, wanted = compile_excludes(options.exclude), compile_excludes(options.members)
    spelt = compile_excludes(tuple(filter(spells_name, options.members)))

    @functools.lru_cache
    def table_in(folder: str) -> str | None:
        return next(filter(None, map(table_format, folder.split("/"))), None)

    def choose(name: str, is_link: bool) -> Kind | None:
        kind, path = member_kind(name, options), name + "/"
        if options.kind.format == "npz":
            if kind.format != "npy":
                raise Unreadable(f"member {name!r} is no array. If this is an archive of text, name it .zip")
            return kind
        if table := table_in(name.rpartition("/")[0]):
            raise Unreadable(f"it holds {table_refusal(table)}")
        is_archive = bool(kind.format) and TRAITS[str(kind.format)].is_archive
        if (options.exclude and excluded.search(path)) or (
            options.members and not is_archive and not wanted.search(path)
        ):
            return None
        if is_link:
            unread.add("links or devices", name)
        elif side_member(name, bool(options.members and spelt.search(path))):
            unread.add("hidden or side files", name)
        elif not kind.format:
            unread.add(_UNKNOWN, name)
        elif not options.split_is_given and held_out_named_in(name):
            unread.add(_HELD_OUT, name)
        else:
            return kind
        return None

    return choose


def open_member(source: Input, content: bytes | Chunks, options: ReadOptions) -> Input:
    return Input(
        io.BytesIO(content) if isinstance(content, bytes) else as_file(content), options, depth=source.depth + 1
    )


def _read_member(
    source: Input, name: str, content: bytes | Chunks, options: ReadOptions, is_document: bool
) -> Iterator[Batch]:
    if options.traits.holds_ids and source.options.kind.format != "npz":
        raise Unreadable(f"member {name!r} is a token array. Unpack it, or add it to `exclude`")
    try:
        if isinstance(content, bytes):
            refuse_pointer(content)
            if is_document and len(content) <= options.max_document_size and is_bare_utf8(content):
                # All that the text reader would do with it. Starting one costs more than a short document does.
                yield Batch([1], [unix_line_ends(content)])
                return
        member = open_member(source, content, options)
        yield from read_batches(member)
    except Unreadable as error:
        line = f", line {error.line}" if error.line else ""
        raise Unreadable(f"member {name!r}{line}: {error.reason}") from None
    source.notes += [f"member {name!r}: {note}" for note in member.notes]


class _Unread:
    """For each reason, a count and the first few names."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self._names: dict[str, list[str]] = {}

    def add(self, reason: str, name: str) -> None:
        self.counts[reason] = self.counts.get(reason, 0) + 1
        if self.counts[reason] <= 5:
            self._names.setdefault(reason, []).append(name)

    def notes(self) -> list[str]:
        return [
            f"{counted(count, 'member')} not read ({', '.join(self._names[reason])}): {reason}"
            for reason, count in self.counts.items()
        ]


class _Records:
    """Those of many members, gathered into one batch."""

    def __init__(self, has_fields: bool) -> None:
        self.size, self._has_fields = 0, has_fields
        self._texts: list[Any] = []
        self._members: list[tuple[str, int]] = []
        self._languages: list[Any] = []
        self._fields: list[Fields] = []
        self._done = 0

    def add(self, name: str, batch: Batch) -> None:
        self._texts += batch.texts
        self._fields += (batch.fields or [Fields(len(batch.texts), {})]) if self._has_fields else ()
        self._languages += batch.languages or [None] * len(batch.texts)
        self._members += [(name, record) for record in batch.records]
        for text in batch.texts:
            self.size += _RECORD_BYTES + (len(text) if isinstance(text, str | bytes) else getattr(text, "nbytes", 1024))

    def take(self) -> Batch:
        numbers = range(self._done + 1, self._done + 1 + len(self._texts))
        batch = Batch(numbers, self._texts, self._languages, self._members, self._fields)
        self._done += len(self._texts)
        self._texts, self._members, self._languages, self._fields, self.size = [], [], [], [], 0
        return batch
