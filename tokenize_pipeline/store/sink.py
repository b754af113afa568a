"""A file being written."""

import builtins
import io
import os
from dataclasses import dataclass
from typing import IO, Any

import xxhash

_WRITE_THROUGH_BYTES = 8 << 20


@dataclass(frozen=True)
class FileFacts:
    bytes: int
    xxh3_128: str

    @classmethod
    def of(cls, content: builtins.bytes) -> "FileFacts":
        return cls(len(content), xxhash.xxh3_128_hexdigest(content))


class Sink(io.RawIOBase):
    """Keeps the size and checksum of what passes through it."""

    def __init__(self, file: IO[bytes], write_through: bool = False) -> None:
        self._file = file
        self._write_through = write_through and hasattr(os, "posix_fadvise")
        self.hash = xxhash.xxh3_128()
        self.size = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def write(self, data: Any) -> int:
        self.hash.update(data)
        written = self._file.write(data)
        self.size += written
        if self._write_through and self.size % _WRITE_THROUGH_BYTES < written:
            # Starts the disk early, and frees the page cache for the parts that are still to be read.
            os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return written

    @property
    def facts(self) -> FileFacts:
        return FileFacts(self.size, self.hash.hexdigest())
