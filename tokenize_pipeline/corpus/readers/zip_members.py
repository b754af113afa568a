"""The members of a zip file, in the order of its directory, each checked against its size and CRC.

`zipfile` holds the whole directory in memory, takes ten times as long over a member as reading a short document
does, and puts no bound on what one read of bzip2 or LZMA expands to.
"""

import itertools
import struct
from collections.abc import Iterator
from typing import IO, Any

from isal import isal_zlib

from tokenize_pipeline.corpus.readers.base import Input, Member
from tokenize_pipeline.corpus.streams import CHUNK_BYTES, Chunks, Unreadable, decompress, read_exactly

# The records of PKWARE's APPNOTE 4.3, without the fields that are not needed.
_END = struct.Struct("<4s8xII2x")  # The directory's size and offset.
_LONG_END = struct.Struct("<4s36xQQ4s16x")  # The same for zip64, and then the signature of its locator.
_ENTRY = struct.Struct("<4s4xHH4xIIIHHH8xI")  # Flags, method, CRC, two sizes, three lengths, offset.
_LOCAL = struct.Struct("<4s22xHH")  # The lengths of the name and of the extra fields.
_LONGEST_FIELD, _TOO_WIDE = 0xFFFF, 0xFFFFFFFF
_ENCRYPTED, _LZMA_END_MARK, _UTF8_NAME = 0x41, 0x2, 0x800
_STORED, _DEFLATED, _LZMA = 0, 8, 14
_COMPRESSIONS = {_DEFLATED: "deflate", 12: "bz2", _LZMA: "xz", 93: "zstd", 95: "xz"}
_WINDOW_BYTES = 1 << 16
_DAMAGE: Any = (struct.error, isal_zlib.error, ValueError, OverflowError)

Entry = tuple[bytes, int, int, int, int, int, int]  # Name, flags, method, CRC, stored size, size, offset.


def zip_members(source: Input) -> Iterator[Member]:
    with source.seekable() as file:
        try:
            yield from _members(file)
        except _DAMAGE as error:
            raise _damaged(str(error)) from None


def _members(file: IO[bytes]) -> Iterator[Member]:
    window, start = b"", 0
    for name, flags, method, crc, stored, size, offset in _directory(file):
        shown = name.decode("utf-8" if flags & _UTF8_NAME or name.isascii() else "cp437", "backslashreplace")
        if not size and shown[-1:] == "/":
            continue
        if flags & _ENCRYPTED or (method and method not in _COMPRESSIONS):
            how = "encrypted" if flags & _ENCRYPTED else f"compressed by the rare method {method}"
            raise Unreadable(f"member {shown!r} is {how}. Unpack the archive first")
        small = size <= CHUNK_BYTES >= stored and method in (_STORED, _DEFLATED)
        if offset < start or offset + _LOCAL.size + len(name) > start + len(window):
            window, start = _read(file, offset, _WINDOW_BYTES + _LOCAL.size), offset
        place = offset - start + _LOCAL.size
        signature, name_length, extra_length = _LOCAL.unpack_from(window, place - _LOCAL.size)
        if signature != b"PK\3\4" or window[place : place + name_length] != name:
            raise _damaged(f"{shown!r} is not where the directory says")
        place += name_length + extra_length
        if not small:
            file.seek(start + place)
            yield shown, _checked(_unpack(read_exactly(file, stored), flags, method, size), crc, size)
            continue
        content = window[place : place + stored]
        if len(content) < stored:
            content = _read(file, start + place, stored)
        if method:
            content = isal_zlib.decompressobj(-15).decompress(content, size + 1)
        if len(content) != size or isal_zlib.crc32(content) != crc:
            raise _damaged(f"{shown!r} fails its checksum")
        yield shown, content


def _directory(file: IO[bytes]) -> Iterator[Entry]:
    position, end, shift = _find_directory(file)
    while position < end:
        window, place = _read(file, position, min(end - position, CHUNK_BYTES)), 0
        # The last entries of a window may be cut off, and are left to the next.
        stop = len(window) if position + len(window) == end else len(window) - _ENTRY.size - 3 * _LONGEST_FIELD
        while place < stop:
            signature, flags, method, crc, stored, size, named, extra, comment, offset = _ENTRY.unpack_from(
                window, place
            )
            if signature != b"PK\1\2":
                raise _damaged("its directory is invalid")
            place += _ENTRY.size + named
            if _TOO_WIDE in (size, stored, offset):
                size, stored, offset = _widen([size, stored, offset], window[place : place + extra])
            if not 0 <= (offset := offset + shift) < position:
                raise _damaged("its directory points outside the members")
            yield window[place - named : place], flags, method, crc, stored, size, offset
            place += extra + comment
        position += place
    if position != end:
        raise _damaged("its directory is invalid")


def _find_directory(file: IO[bytes]) -> tuple[int, int, int]:
    """Its start and end, and the bytes before the archive, such as a program that unpacks it."""
    start = max(0, file.seek(0, 2) - _LONG_END.size - _END.size - _LONGEST_FIELD)
    tail = _read(file, start, -1)
    if (place := tail.rfind(b"PK\5\6", 0, max(0, len(tail) - _END.size + 4))) < 0:
        raise _damaged("it has no directory")
    _, size, offset = _END.unpack_from(tail, place)
    if place >= _LONG_END.size:
        signature, long_size, long_offset, locator = _LONG_END.unpack_from(tail, place - _LONG_END.size)
        if (signature, locator) == (b"PK\6\6", b"PK\6\7"):
            place, size, offset = place - _LONG_END.size, long_size, long_offset
    if size > (end := start + place) or (offset and not size):
        raise _damaged("its directory is invalid")
    return end - size, end, end - size - offset


def _widen(numbers: list[int], extra: bytes) -> list[int]:
    """The zip64 field holds, in order, those numbers that did not fit."""
    while (field := struct.unpack_from("<HH", extra))[0] != 1:
        extra = extra[4 + field[1] :]
    wide = iter(struct.unpack_from(f"<{numbers.count(_TOO_WIDE)}Q", extra, 4))
    return [next(wide) if number == _TOO_WIDE else number for number in numbers]


def _unpack(chunks: Chunks, flags: int, method: int, size: int) -> Chunks:
    if method == _LZMA:
        # After four bytes of its own, zip has the header of a .lzma file without the size.
        head = next(chunks, b"")
        length = b"\xff" * 8 if flags & _LZMA_END_MARK else size.to_bytes(8, "little")
        chunks = itertools.chain([head[4:9], length, head[9:]], chunks)
    yield from decompress(chunks, _COMPRESSIONS[method]) if method else chunks


def _checked(chunks: Chunks, crc: int, size: int) -> Chunks:
    found = 0
    for chunk in chunks:
        found, size = isal_zlib.crc32(chunk, found), size - len(chunk)
        if size < 0:
            break
        yield chunk
    if size or found != crc:
        raise _damaged("the member fails its checksum")


def _read(file: IO[bytes], start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)


def _damaged(how: str) -> Unreadable:
    return Unreadable(f"the zip archive is damaged or cut off ({how}). Fetch it again")
