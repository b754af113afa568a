"""Keeping what was downloaded for one pass over a part, for the next pass of the same run.

A reader makes the same reads each time. So the copy is just the answers to those, with an index at its end.
"""

import contextlib
import io
from collections.abc import Iterator
from typing import IO, Any

import orjson

from tokenize_pipeline.corpus.files import SourceFile
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sink import Sink

_SHARE_OF_FREE_DISK = 0.25


def with_copies(files: list[SourceFile], folder: Location, free_bytes: int) -> dict[str, SourceFile]:
    """By slot, those that the disk has room for, each with a place in the folder."""
    room, kept = free_bytes * _SHARE_OF_FREE_DISK, {}
    for file in files:
        if file.slot not in kept and file.entry.has_ranges and file.entry.size <= room:
            kept[file.slot] = file._replace(copy=folder / hash_value(file.location.url))
            room -= file.entry.size
    return kept


@contextlib.contextmanager
def through_copy(remote: IO[bytes], place: Location) -> Iterator[Any]:
    """The copy is made if there is none, and counts only if the reading ends well."""
    if place.exists():
        with place.open() as copy:
            copy.seek(-8, io.SEEK_END)
            copy.seek(int.from_bytes(copy.read(8), "little"))
            yield _Reads(remote, orjson.loads(copy.read()[:-8]), copy, None)
        return
    with place.create() as sink:
        index: dict[str, list[int]] = {}
        yield _Reads(remote, index, None, sink)
        sink.write(orjson.dumps(index) + sink.size.to_bytes(8, "little"))


class _Reads(io.RawIOBase):
    def __init__(self, remote: IO[bytes], index: dict[str, list[int]], copy: IO[bytes] | None, sink: Sink | None):
        self._remote, self._index, self._copy, self._sink = remote, index, copy, sink

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._remote.seek(offset, whence)

    def tell(self) -> int:
        return self._remote.tell()

    def readinto(self, buffer: Any) -> int:
        read = f"{self.tell()} {len(buffer)}"
        if self._copy and read in self._index:
            start, size = self._index[read]
            self._copy.seek(start)
            data = self._copy.read(size)
            self.seek(size, io.SEEK_CUR)
        else:
            data = self._remote.read(len(buffer))
            if self._sink and read not in self._index:
                self._index[read] = [self._sink.size, len(data)]
                self._sink.write(data)
        buffer[: len(data)] = data
        return len(data)
