"""A bundle: many small parts in one file, since a file for each would cost more than encoding them.

    each part, without its summary | index (JSON) | index's length (u64)

Each part keeps its own key and checksum, so it makes no difference which others it was written with.
"""

import contextlib
import functools
import io
import shutil
import uuid
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import IO

from tokenize_pipeline.store.footers import read_footer, write_footer
from tokenize_pipeline.store.keys import checksum
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import PartSummary, StoredPart
from tokenize_pipeline.store.sink import Sink

_ALIGNMENT = 4  # So that the ids of every part lie at a whole number of ids from the file's start.


@dataclass(frozen=True)
class _Index:
    parts: dict[str, tuple[int, PartSummary]]  # By key: where it starts.


class BundleWriter:
    def __init__(self, folder: Location, stack: contextlib.ExitStack) -> None:
        self._file, self._stack, self._index = folder / uuid.uuid4().hex, stack, _Index({})

    @functools.cached_property
    def _sink(self) -> Sink:
        return self._stack.enter_context(self._file.create())

    def add(self, key: str, summary: PartSummary, body: IO[bytes]) -> StoredPart:
        """It can be read once the bundle is closed."""
        if padding := -self._sink.size % _ALIGNMENT:
            self._sink.write(bytes(padding))
        start = self._sink.size
        body.seek(0)
        shutil.copyfileobj(body, self._sink)
        self._index.parts[key] = start, summary
        return StoredPart(self._file, start, summary)

    def finish(self) -> None:
        if self._index.parts:
            write_footer(self._sink, self._index)


@contextlib.contextmanager
def write_bundle(folder: Location) -> Iterator[BundleWriter]:
    """If no part is added, nothing is written."""
    with contextlib.ExitStack() as stack:
        yield (writer := BundleWriter(folder, stack))
        writer.finish()


def read_bundle(file: Location) -> dict[str, StoredPart]:
    """By key. It is empty if the file is absent or its index is damaged."""
    footer = read_footer(_Index, file)
    return {key: StoredPart(file, *found) for key, found in footer.content.parts.items()} if footer else {}


def are_intact(task: tuple[Location, list[tuple[int, int, str]]]) -> list[bool]:
    """Given a bundle, and the start, size and checksum of some of its parts."""
    file, parts = task
    try:
        return [checksum(file.read(start, start + size)) == expected for start, size, expected in parts]
    except FileNotFoundError:
        return [False] * len(parts)


def copy_parts(file: Location, keys: Collection[str]) -> None:
    """Write a new bundle beside this one, with only some of its parts."""
    with write_bundle(file.parent) as writer:
        for key, part in read_bundle(file).items():
            if key in keys and part.summary:
                writer.add(key, part.summary, io.BytesIO(part.read(0, part.summary.body.bytes)))
