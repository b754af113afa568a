"""The members of tar and zip files, by `tarfile` and `zipfile`, with the checks that those lack."""

import contextlib
import copy
import itertools
import os
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from tokenize_pipeline.corpus.readers.base import Input, Member
from tokenize_pipeline.corpus.streams import CHUNK_BYTES, Chunks, Unreadable, as_file, decompress, read_chunks
from tokenize_pipeline.store.location import as_text

_TAR_DAMAGE = (tarfile.TarError, ValueError, OverflowError, IndexError, RecursionError)
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, OverflowError, NotImplementedError)
_TAR_EXTENSIONS = (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK, tarfile.XHDTYPE, tarfile.XGLTYPE, b"X")
_ENCRYPTED, _LZMA_END_MARK = 0x41, 0x2
# `zipfile` lacks the last two, and puts no bound on what one read of the first two expands to.
_ZIP_COMPRESSIONS = {zipfile.ZIP_BZIP2: "bz2", zipfile.ZIP_LZMA: "xz", 93: "zstd", 95: "xz"}


def members_of(source: Input) -> Iterator[Member]:
    return _zip_members(source) if source.options.kind.format in ("zip", "npz") else _tar_members(source)


class _CheckedHeader(tarfile.TarInfo):
    """`tarfile` takes a missing or damaged header for the end of the archive."""

    @classmethod
    def frombuf(cls, buf: Any, encoding: str, errors: str) -> Any:
        try:
            header = super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError as error:
            if buf == bytes(tarfile.BLOCKSIZE):
                raise
            raise tarfile.ReadError(str(error)) from None
        if header.size < 0 or (header.type in _TAR_EXTENSIONS and header.size > CHUNK_BYTES):
            raise tarfile.ReadError("a header has an impossible size")
        return header


def _tar_members(source: Input) -> Iterator[Member]:
    file = as_file(source.chunks())
    with _damage("tar", _TAR_DAMAGE):
        archive: Any = tarfile.open(fileobj=file, mode="r|", tarinfo=_CheckedHeader)  # noqa: SIM115
        while member := archive.next():
            archive.members.clear()  # It would keep every header.
            if member.isreg() and 0 <= member.size <= CHUNK_BYTES and not member.issparse():
                if len(content := archive.fileobj.read(member.size)) < member.size:
                    raise tarfile.ReadError("unexpected end of data")
                yield as_text(member.name), content
            elif member.isreg():
                chunks = _guarded(read_chunks(archive.extractfile(member)), "tar", _TAR_DAMAGE)
                yield as_text(member.name), b"".join(chunks) if member.size <= CHUNK_BYTES else chunks
            elif not member.isdir():
                yield as_text(member.name), None
            # Its own way of skipping never stops if a false size points far past the end.
            while (left := archive.offset - archive.fileobj.tell()) > 0:
                if not archive.fileobj.read(min(left, CHUNK_BYTES)):
                    raise tarfile.ReadError("unexpected end of data")
        # It also stops, silently, at an extended header that it cannot parse.
        ended = archive.fileobj.tell() == archive.offset + tarfile.BLOCKSIZE
        if not ended:
            raise tarfile.ReadError("an extended header is invalid")
        if any(chunk.strip(b"\0") for chunk in read_chunks(archive.fileobj)):
            raise Unreadable("there is more after the end of the tar archive. Keep joined archives as two files")


def _zip_members(source: Input) -> Iterator[Member]:
    with source.seekable() as file, _damage("zip", _ZIP_DAMAGE), zipfile.ZipFile(file) as archive:
        _check_count(file, archive)
        for member in archive.infolist():
            if stat.S_ISLNK(member.external_attr >> 16):
                yield member.filename, None
            elif member.file_size or not member.filename.endswith("/"):
                chunks, is_small = _checked(_unpack(archive, member), member), member.file_size <= CHUNK_BYTES
                yield member.filename, b"".join(chunks) if is_small else _guarded(chunks, "zip", _ZIP_DAMAGE)


def _check_count(file: IO[bytes], archive: zipfile.ZipFile) -> None:
    """A damaged length in the directory hides the members after it."""
    file.seek(-12 - len(archive.comment), os.SEEK_END)
    count, found = int.from_bytes(file.read(2), "little"), len(archive.infolist())
    if found < count or any(member.header_offset < 0 for member in archive.infolist()):
        raise zipfile.BadZipFile("its directory is invalid")


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Chunks:
    method = member.compress_type
    if member.flag_bits & _ENCRYPTED or method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, *_ZIP_COMPRESSIONS):
        how = "encrypted" if member.flag_bits & _ENCRYPTED else f"compressed by the rare method {method}"
        raise Unreadable(f"member {member.filename!r} is {how}. Unpack the archive first")
    if method not in _ZIP_COMPRESSIONS:
        return read_chunks(archive.open(member))
    stored = copy.copy(member)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored.CRC  # It is that of the unpacked bytes.
    chunks = read_chunks(archive.open(stored))
    if method == zipfile.ZIP_LZMA:
        # After four bytes of its own, zip has the header of a .lzma file without the size.
        head = next(chunks, b"")
        length = b"\xff" * 8 if member.flag_bits & _LZMA_END_MARK else member.file_size.to_bytes(8, "little")
        chunks = itertools.chain([head[4:9], length, head[9:]], chunks)
    return decompress(chunks, _ZIP_COMPRESSIONS[method])


def _checked(chunks: Chunks, member: zipfile.ZipInfo) -> Chunks:
    crc, left = 0, member.file_size
    for chunk in chunks:
        crc, left = zlib.crc32(chunk, crc), left - len(chunk)
        if left < 0:
            break
        yield chunk
    if left or crc != member.CRC:
        raise zipfile.BadZipFile(f"Bad CRC-32 for file {member.filename!r}")


def _guarded(chunks: Chunks, format: str, faults: tuple[type[Exception], ...]) -> Chunks:
    """A large member is read outside the generator that gave it."""
    with _damage(format, faults):
        yield from chunks


@contextlib.contextmanager
def _damage(format: str, faults: tuple[type[Exception], ...]) -> Iterator[None]:
    try:
        yield
    except faults as error:
        raise Unreadable(f"the {format} archive is damaged or cut off ({error}). Fetch it again") from None
