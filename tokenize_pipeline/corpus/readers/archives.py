"""Tar and zip. A member is read by its own suffix, and as text if that says nothing.

Nothing is unpacked under a member's name. Records are numbered through the whole archive.
"""

import dataclasses
import functools
import io
from collections.abc import Iterator
from typing import Any

from tokenize_pipeline.corpus.files import OTHER_THAN_TEXT, Kind, ReadOptions, kind_of
from tokenize_pipeline.corpus.readers.base import Batch, Input, read_batches
from tokenize_pipeline.corpus.readers.plain_text import unix_line_ends
from tokenize_pipeline.corpus.readers.tar_members import tar_members
from tokenize_pipeline.corpus.readers.zip_members import zip_members
from tokenize_pipeline.corpus.streams import CHUNK_BYTES, Chunks, Unreadable, as_file, is_bare_utf8
from tokenize_pipeline.names import held_out_paths
from tokenize_pipeline.quantities import first_few

MAX_DEPTH = 3
_RECORD_BYTES = 64  # What a record takes beyond its text.


def read_archive(source: Input) -> Iterator[Batch]:
    if source.depth >= MAX_DEPTH:
        raise Unreadable(f"archives nest more than {MAX_DEPTH} deep. Unpack the outer ones")
    options = source.options
    members = zip_members(source) if options.kind.format in ("zip", "npz") else tar_members(source)
    text_is_whole, limit = _text_members_are_documents(options), options.max_document_size
    options_for = functools.cache(functools.partial(_member_options, options))
    # lm_dataformat's .jsonl.zst.tar says what its members are, whatever they are called.
    implied = ".jsonl.zst" if options.kind.format == "jsonl_zst_tar" else ""
    found, unread = _Records(), []
    for name, content in members:
        # Plain searches first, since a call for each member would show in the speed.
        if content is None or (("._" in name or ".DS_" in name or "__MAC" in name) and _is_system_file(name)):
            unread.append(name)
        elif (
            text_is_whole
            and isinstance(content, bytes)
            and name.rpartition(".")[2].lower() not in OTHER_THAN_TEXT
            and len(content) <= limit
            and is_bare_utf8(content)
        ):
            # All that the text reader would do with it. Starting a reader costs more than a short document does.
            found.texts.append(unix_line_ends(content))
            found.members.append((name, 1))
            found.size += len(content) + _RECORD_BYTES
        else:
            kind = kind_of(name + implied, options.member_format)
            for batch in _read_member(source, name, content, options_for(kind)):
                found.add(name, batch)
                # At once for a large member, so that one past the limit is refused before its rest is skipped.
                if found.size > CHUNK_BYTES or not isinstance(content, bytes):
                    yield found.take()
        if found.size > CHUNK_BYTES:
            yield found.take()
    yield found.take()
    if unread:
        source.notes.append(f"links and system files are not read: {first_few(unread)}")
    if held_out := sorted(found.held_out):
        source.notes.append(f"members named like validation or test data share its split: {first_few(held_out)}")


def _text_members_are_documents(options: ReadOptions) -> bool:
    return (
        options.kind.format in ("tar", "zip")
        and options.member_format in ("auto", "lm_dataformat", "text")
        and (options.documents, options.encoding) == ("file", "utf-8")
    )


def _is_system_file(name: str) -> bool:
    return name.startswith("__MACOSX/") or name.rpartition("/")[2].startswith(("._", ".DS_Store"))


def _member_options(outer: ReadOptions, kind: Kind) -> ReadOptions:
    return dataclasses.replace(outer, kind=Kind(kind.format or "text", kind.compression))


def _read_member(source: Input, name: str, content: bytes | Chunks, options: ReadOptions) -> Iterator[Batch]:
    if options.traits.holds_ids and source.options.kind.format != "npz":
        raise Unreadable(f"member {name!r} is a token array. Unpack it, or save the arrays with numpy.savez")
    if options.kind.format != "npy" and source.options.kind.format == "npz":
        raise Unreadable(f"member {name!r} is no array. If this is an archive of text, name it .zip")
    file = io.BytesIO(content) if isinstance(content, bytes) else as_file(content)
    member = Input(file, options, depth=source.depth + 1)
    try:
        yield from read_batches(member)
    except Unreadable as error:
        line = f", line {error.line}" if error.line else ""
        raise Unreadable(f"member {name!r}{line}: {error.reason}") from None
    if member.notes:
        source.notes += [f"member {name!r}: {note}" for note in member.notes]


class _Records:
    """Those of many members, gathered into one batch."""

    def __init__(self) -> None:
        self.texts: list[Any] = []
        self.members: list[tuple[str, int]] = []
        self.size = 0
        self.held_out: set[str] = set()
        self._languages: list[Any] = []
        self._done = 0

    def add(self, name: str, batch: Batch) -> None:
        if batch.languages:
            self._languages += [None] * (len(self.texts) - len(self._languages)) + batch.languages
        self.texts += batch.texts
        self.members += [(name, record) for record in batch.records]
        for text in batch.texts:
            self.size += _RECORD_BYTES + (len(text) if isinstance(text, str | bytes) else getattr(text, "nbytes", 1024))

    def take(self) -> Batch:
        self.held_out.update(held_out_paths([name for name, _ in self.members]))
        languages = self._languages + [None] * (len(self.texts) - len(self._languages))
        batch = Batch(range(self._done + 1, self._done + 1 + len(self.texts)), self.texts, languages, self.members)
        self._done += len(self.texts)
        self.texts, self.members, self._languages, self.size = [], [], [], 0
        return batch
