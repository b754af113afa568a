"""Bytes as a stream of chunks: decompressed, turned into UTF-8, and cut at line ends. Memory stays bounded."""

import bz2
import codecs
import io
import itertools
import lzma
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any

from isal import igzip_lib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHUNK_BYTES = 1 << 20
_GZIP_HEADER_BYTES = 1 << 17  # Room for the longest extra field, and a name and a comment.
Chunks = Iterator[bytes]

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP),
    "zstd": lambda: zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31}),
    "bz2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
}
_DAMAGE: Any = (OSError, EOFError, lzma.LZMAError, zstd.ZstdError, igzip_lib.IsalError)
_COMPRESSED_STARTS = {b"\x1f\x8b": ".gz", b"\x28\xb5\x2f\xfd": ".zst", b"\xfd7zXZ": ".xz", b"PK\x03\x04": ".zip"}
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, *_COMPRESSED_STARTS)

# A byte that its encoding lacks becomes invalid UTF-8, so it is reported with its record like any other.
codecs.register_error("keep-invalid", lambda error: ("\udcff", error.end))


class Unreadable(Exception):
    """A fault that hides where the next record starts, so that `on_bad_record: skip` cannot pass it."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.reason, self.line = reason, line


def read_chunks(file: IO[bytes]) -> Chunks:
    return iter(lambda: file.read(CHUNK_BYTES), b"")


def read_line_range(file: IO[bytes], start: int, end: int) -> Chunks:
    """The lines whose first byte lies in [start, end)."""
    position = start
    if start:
        position = file.seek(start - 1)
        while position < end and (skipped := file.readline(CHUNK_BYTES)):
            position += len(skipped)
            if skipped.endswith(b"\n"):
                break
    chunk = b"\n"
    while position < end and (chunk := file.read(min(CHUNK_BYTES, end - position))):
        position += len(chunk)
        yield chunk
    while not chunk.endswith(b"\n") and (chunk := file.readline(CHUNK_BYTES)):
        yield chunk


def decompress(chunks: Chunks, compression: str) -> Chunks:
    """Read every member or frame. The standard file classes take a damaged later one for the end of the file."""
    decoder: Any = None
    members = 0
    for data in chunks:
        while data or (decoder and not decoder.needs_input):
            if decoder is None:
                if members and not (data := data.lstrip(b"\0")):  # Padding between members.
                    break
                if compression == "gzip" and len(data) < _GZIP_HEADER_BYTES:
                    data += peek(chunks, _GZIP_HEADER_BYTES)  # ISA-L misreads some headers that come in pieces.
                decoder = _DECOMPRESSORS[compression]()
            try:
                text, data = decoder.decompress(data, CHUNK_BYTES), b""
            except _DAMAGE as error:
                raise Unreadable(f"it is damaged, or not {compression} ({error}). Fetch it again") from None
            if text:
                yield text
            if decoder.eof:
                decoder, data, members = None, decoder.unused_data, members + 1
    if decoder or not members:
        raise Unreadable(f"the {compression} data is cut off before its end. Fetch the file again")


def to_utf8(chunks: Chunks, encoding: str, by_line: bool) -> Chunks:
    """The text from the start of a file, without a byte-order mark."""
    first = peek(chunks, 4096)
    if encoding != "utf-8":
        if first.startswith(codecs.BOM_UTF8):
            raise Unreadable(f"it is marked as UTF-8, but `encoding` is {encoding}. Remove that setting")
        chunks = _transcode(itertools.chain([first], chunks), encoding)
        first = peek(chunks, 4096)
    elif first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or _is_wide(first[:4096]):
        raise Unreadable("it is not UTF-8. If it is UTF-16, as Windows saves Unicode text, set `encoding: utf-16`")
    for magic, suffix in _COMPRESSED_STARTS.items():
        if first.startswith(magic):
            raise Unreadable(f"it is compressed, but its name does not say so. Add {suffix} to the name")
    if by_line and b"\n" not in first and b"\r" in first.rstrip(b"\r"):
        chunks = map(_return_to_line_feed, itertools.chain([first], chunks))
        first = next(chunks)
    yield first.removeprefix(codecs.BOM_UTF8)
    yield from chunks


def _return_to_line_feed(chunk: bytes) -> bytes:
    if b"\n" in chunk:
        raise Unreadable("its first lines end in a bare carriage return (CR), and later ones in LF. Save it with LF")
    return chunk.replace(b"\r", b"\n")


def is_bare_utf8(content: bytes) -> bool:
    """Whether `to_utf8` would surely pass it as it is."""
    return not content.startswith(_MARKS) and 0 not in content


def peek(chunks: Chunks, size: int) -> bytes:
    """Take at least `size` bytes, if there are that many."""
    taken = []
    while size > 0 and (chunk := next(chunks, None)) is not None:
        taken.append(chunk)
        size -= len(chunk)
    return b"".join(taken)


def line_blocks(chunks: Chunks, limit: int) -> Iterator[bytes | None]:
    """Blocks of whole lines. None stands for one line longer than `limit`."""
    pending: list[bytes] = []
    size, skipping = 0, False
    for chunk in chunks:
        first_end = chunk.find(b"\n")
        size += len(chunk) if first_end < 0 else first_end
        if not skipping and size > limit + 1:  # One more for the CR of a CRLF.
            pending, skipping = [], True
            yield None
        if first_end < 0:
            pending += [] if skipping else [chunk]
            continue
        last_end = chunk.rfind(b"\n") + 1
        if block := b"".join([*pending, memoryview(chunk)[first_end + 1 if skipping else 0 : last_end]]):
            yield block
        pending, size, skipping = [chunk[last_end:]], len(chunk) - last_end, False
    if size and not skipping:
        yield b"".join(pending)


def terminated(block: bytes) -> bytes:
    """A file's last line may lack its line feed."""
    return block if block.endswith(b"\n") else block + b"\n"


def as_file(chunks: Chunks) -> IO[bytes]:
    return io.BufferedReader(_ChunkFile(chunks), 1 << 16)


class _ChunkFile(io.RawIOBase):
    def __init__(self, chunks: Chunks) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def _is_wide(head: bytes) -> bool:
    """UTF-16 without its mark is valid UTF-8, with a zero beside most letters."""
    return max(head[0::2].count(0), head[1::2].count(0)) > max(1, len(head) // 4)


def _transcode(chunks: Chunks, encoding: str) -> Chunks:
    try:
        for text in codecs.iterdecode(chunks, encoding, "keep-invalid"):
            yield text.encode("utf-8", "surrogatepass")
    except UnicodeError as error:
        raise Unreadable(f"it is not {encoding} ({error}). Check `encoding`; utf-16-le needs no mark") from None
