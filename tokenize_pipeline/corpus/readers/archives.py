"""Tar and zip. A member is read by its own suffix, and as text if that says nothing.

Nothing is unpacked under a member's name. Records are numbered through the whole archive.
"""

import dataclasses
import functools
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from tokenize_pipeline.corpus.files import TOKEN_ARRAYS, Kind, kind_of
from tokenize_pipeline.corpus.readers.base import Batch, Input
from tokenize_pipeline.corpus.streams import CHUNK_BYTES, Unreadable, as_file, read_chunks
from tokenize_pipeline.names import looks_held_out
from tokenize_pipeline.quantities import first_few

MAX_DEPTH = 3
Reader = Callable[[Input], Iterator[Batch]]
Members = Iterator[tuple[str, IO[bytes] | None]]


def read_archive(source: Input, read: Reader) -> Iterator[Batch]:
    if source.depth >= MAX_DEPTH:
        raise Unreadable(f"archives nest more than {MAX_DEPTH} deep. Unpack the outer ones")
    outer = source.options
    options_for = functools.cache(lambda kind: dataclasses.replace(outer, kind=kind))
    texts: list[Any] = []
    languages: list[Any] = []
    members: list[tuple[str, int]] = []
    unread, held_out = [], []
    done = size = 0
    for name, file in _zip_members(source) if outer.kind.format in ("zip", "npz") else _tar_members(source):
        # lm_dataformat's .jsonl.zst.tar says what its members are, whatever they are called.
        format, compression = kind_of(name + ".jsonl.zst" * (outer.kind.format == "jsonl_zst_tar"), outer.member_format)
        if file is None or name.startswith("__MACOSX/") or name.rpartition("/")[2].startswith(("._", ".DS_Store")):
            unread.append(name)
            continue
        if format in TOKEN_ARRAYS and outer.kind.format != "npz":
            raise Unreadable(f"member {name!r} is a token array. Unpack it, or save the arrays with numpy.savez")
        held_out += [name] * looks_held_out(name)
        member = Input(file, options_for(Kind(format or "text", compression)), depth=source.depth + 1)
        try:
            for batch in read(member):
                texts += batch.texts
                languages += batch.languages or [None] * len(batch.texts)
                members += [(name, record) for record in batch.records]
                size += sum(64 + (len(text) if isinstance(text, str | bytes) else 1024) for text in batch.texts)
                if size > CHUNK_BYTES or format in TOKEN_ARRAYS:
                    yield Batch(range(done + 1, done + 1 + len(texts)), texts, languages, members)
                    texts, languages, members, done, size = [], [], [], done + len(texts), 0
        except Unreadable as error:
            line = f", line {error.line}" if error.line else ""
            raise Unreadable(f"member {name!r}{line}: {error.reason}") from None
        except (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError) as error:
            raise Unreadable(f"member {name!r} is damaged or cut off ({error}). Fetch the file again") from None
        source.notes += [f"member {name!r}: {note}" for note in member.notes]
    yield Batch(range(done + 1, done + 1 + len(texts)), texts, languages, members)
    if unread:
        source.notes.append(f"links and system files are not read: {first_few(unread)}")
    if held_out:
        source.notes.append(f"members named like validation or test data share its split: {first_few(held_out)}")


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a missing or damaged header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        # Long names and extended headers are read into memory whole.
        if self.size < 0 or (self.type in b"LKxgX" and self.size > CHUNK_BYTES):
            raise tarfile.ReadError("a header has an impossible size")
        return super()._proc_member(archive)  # type: ignore[misc]


def _tar_members(source: Input) -> Members:
    try:
        with tarfile.open(fileobj=as_file(source.chunks()), mode="r|", tarinfo=_StrictHeader) as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                if not member.isdir():
                    yield member.name, _open_member(archive, member)
            if any(chunk.strip(b"\0") for chunk in read_chunks(archive.fileobj)):  # type: ignore[arg-type]
                raise Unreadable("there is more after the end of the tar archive. Keep joined archives as two files")
    except (tarfile.TarError, ValueError) as error:
        raise Unreadable(f"the tar archive is damaged or cut off ({error}). Fetch it again") from None


def _open_member(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes] | None:
    if not member.isreg():
        return None
    if member.size > CHUNK_BYTES or member.issparse():
        return archive.extractfile(member)
    # tarfile's own file object costs more than a small member takes to read.
    data = archive.fileobj.read(member.size)
    if len(data) < member.size:
        raise tarfile.ReadError("unexpected end of data")
    return io.BytesIO(data)


def _zip_members(source: Input) -> Members:
    try:
        with source.seekable() as file, zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                if not member.filename.endswith("/"):
                    with archive.open(member) as opened:
                        yield member.filename, opened
    except (zipfile.BadZipFile, RuntimeError, ValueError, OverflowError, OSError) as error:
        if isinstance(error, OSError) and error.errno != 22:  # A seek to a damaged offset.
            raise
        raise Unreadable(f"the zip archive is damaged, cut off or encrypted ({error}). Fetch it again") from None
