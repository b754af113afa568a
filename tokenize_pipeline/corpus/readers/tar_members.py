"""The members of a tar stream: ustar, GNU and pax.

`tarfile` takes ten times as long over a header as reading a short document does, and takes a missing or damaged
header for the end of the archive. So it parses only the headers that are out of the ordinary.
"""

import functools
import re
import tarfile
from collections.abc import Iterator

from isal.isal_zlib import adler32

from tokenize_pipeline.corpus.readers.base import Input, Member
from tokenize_pipeline.corpus.streams import CHUNK_BYTES, Unreadable, as_file, read_chunks, read_exactly

_BLOCK = 512
_END = bytes(_BLOCK)
_FILES, _FOLDER, _WITHOUT_CONTENT, _SPARSE = b"07\0", ord("5"), b"12346", ord("S")
_LONG_NAME, _PAX, _EXTENSIONS = ord("L"), b"xX", b"LKxXg"
_MATTERS = re.compile(rb" (?:path=|size=|GNU\.sparse)")  # Most pax headers hold only times.


def tar_members(source: Input) -> Iterator[Member]:
    file = as_file(source.chunks())
    read = file.read
    extended: dict[bytes, bytes] = {}  # What the headers before this one say about it.
    while (header := read(_BLOCK)) != _END:
        name, size = _parse(header)
        kind = header[156]
        if kind in _EXTENSIONS:
            if size > CHUNK_BYTES:
                raise _damaged("a header has an impossible size")
            content = read(size + -size % _BLOCK)
            if kind == _LONG_NAME:
                extended[b"path"] = content[:size].partition(b"\0")[0]
            elif kind in _PAX and _MATTERS.search(content, 0, size):
                extended |= _pax_records(content[:size])
            continue
        if extended or kind == _SPARSE:
            name, size = _extend(name, size, extended, kind == _SPARSE)
            extended = {}
        shown = name.decode(errors="backslashreplace")
        if kind == _FOLDER or (not size and name[-1:] == b"/"):
            continue
        if kind in _WITHOUT_CONTENT:
            yield shown, None
            continue
        if size <= CHUNK_BYTES and kind in _FILES:
            if len(content := read(size)) < size:
                raise _damaged(f"{shown!r} is incomplete")
            yield shown, content
        else:
            chunks = read_exactly(file, size)
            yield shown, chunks if kind in _FILES else None
            for _ in chunks:  # What the reader left.
                pass
        read(-size % _BLOCK)
    if extended:
        raise _damaged("its last header has no member")
    if any(chunk.strip(b"\0") for chunk in read_chunks(file)):
        raise Unreadable("there is more after the end of the tar archive. Keep joined archives as two files")


def _parse(header: bytes) -> tuple[bytes, int]:
    """The name and the size."""
    try:
        # The low half of Adler-32 is one plus the sum of the bytes. At 345 is the start of a long path.
        if adler32(header) & 0xFFFF == 1 + _sum_of_bytes(header[148:156]) and len(header) == _BLOCK and not header[345]:
            return header[:100].partition(b"\0")[0], _octal(header[124:136])
    except ValueError:
        pass
    try:
        member = tarfile.TarInfo.frombuf(header, "latin-1", "strict")
    except (tarfile.HeaderError, ValueError) as error:
        raise _damaged(str(error)) from None
    if member.size < 0:
        raise _damaged("a header has an impossible size")
    return member.name.encode("latin-1") + b"/" * member.isdir(), member.size


@functools.lru_cache(maxsize=1 << 14)
def _octal(field: bytes) -> int:
    if (number := int(field.rstrip(b"\0 "), 8)) < 0:
        raise ValueError(number)
    return number


@functools.lru_cache(maxsize=1 << 14)
def _sum_of_bytes(checksum: bytes) -> int:
    """Of a header with this checksum, which counts its own field as spaces."""
    return _octal(checksum) + sum(checksum) - 8 * ord(" ")


def _pax_records(content: bytes) -> dict[bytes, bytes]:
    """Each is "<its length> <key>=<value>" and a line feed."""
    found = {}
    while content.strip(b"\0"):
        digits = content[:20].partition(b" ")[0]
        if not digits.isdigit() or content[(end := int(digits)) - 1 : end] != b"\n":
            raise _damaged("an extended header is invalid")
        key, _, value = content[len(digits) + 1 : end - 1].partition(b"=")
        found[key], content = value, content[end:]
    return found


def _extend(name: bytes, size: int, extended: dict[bytes, bytes], sparse: bool) -> tuple[bytes, int]:
    name = extended.get(b"path") or name
    if sparse or any(key.startswith(b"GNU.sparse") for key in extended):
        shown = extended.get(b"GNU.sparse.name", name).decode(errors="backslashreplace")
        raise Unreadable(f"member {shown!r} is stored as a sparse file. Unpack it, or pack it without `--sparse`")
    if not (digits := extended.get(b"size", b"%d" % size)).isdigit() or len(digits) > 20:
        raise _damaged("a header has an impossible size")
    return name, int(digits)


def _damaged(how: str) -> Unreadable:
    return Unreadable(f"the tar archive is damaged or cut off ({how}). Fetch it again")
