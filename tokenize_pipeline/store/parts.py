"""A part: one language's encoded documents from one input file, or of one range of a large file.

    ids | document table | segment lengths | rejected records | summary (JSON) | summary's length (u64)

The ids come first and lie end to end, so any document is one ranged read on any store.
"""

import functools
import gzip
import io
import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import orjson
import xxhash

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.counts import ChatCounts, ReadCounts
from tokenize_pipeline.store.keys import checksum
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import dump_manifest, parse_manifest
from tokenize_pipeline.store.sink import FileFacts, Sink

DOCUMENT = np.dtype([("hash", "<u8", 2), ("record", "<i8"), ("length", "<u4"), ("segments", "<u4")])
# Conversations are stored in four bytes a token, with this bit set where there is no loss. Their `segments` is the
# position of the first token that can be learned.
UNTRAINED, LABELLED_TYPE = 1 << 31, np.dtype("<u4")
_TAIL_BYTES = 1 << 15
_CHUNK_DOCUMENTS = 1 << 17
_CHUNK_BYTES = 1 << 22


def id_type(largest_id: int) -> np.dtype:
    return np.dtype("<u2" if largest_id < 2**16 else "<u4")


@dataclass(frozen=True)
class PartSummary(ReadCounts):
    largest_id: int
    lines: int
    notes: list[str]
    rejected_records: list[tuple[int, str]]  # The first. Where `rejected_bytes` is 0, all of them.
    id_bytes: int
    body: FileFacts  # Of all that comes before the summary.
    tables_checksum: str | None = None  # Of all that lies between the ids and the summary.
    rejected_bytes: int = 0
    chat: ChatCounts | None = None

    @property
    def segments(self) -> int:
        return (self.body.bytes - self.rejected_bytes - self.id_bytes - self.documents * DOCUMENT.itemsize) // 4


class PartTables:
    """What follows a part's ids, while those are still being written. Large tables wait on disk."""

    def __init__(self, memory_bytes: int) -> None:
        self.documents, self.segments, self._rejected = (tempfile.SpooledTemporaryFile(memory_bytes) for _ in range(3))  # noqa: SIM115
        self._compressed: io.BufferedWriter | None = None
        self.rejected = 0
        self.first_rejected: list[tuple[int, str]] = []

    def reject(self, record: int, reason: str) -> None:
        if self._compressed is None:
            self.first_rejected = [(record, reason)]
            self._compressed = io.BufferedWriter(gzip.GzipFile("", "wb", 1, self._rejected, mtime=0))
        self._compressed.write(orjson.dumps([record, reason], option=orjson.OPT_APPEND_NEWLINE))
        self.rejected += 1

    def append_to(self, sink: Sink) -> tuple[str, int]:
        """Returns their checksum, and the size of the rejected records."""
        if self._compressed:
            self._compressed.close()
        digest, rejected_bytes = xxhash.xxh3_128(), self._rejected.tell()
        for table in (self.documents, self.segments, self._rejected):
            with table:
                table.seek(0)
                for chunk in iter(functools.partial(table.read, _CHUNK_BYTES), b""):
                    digest.update(chunk)
                    sink.write(chunk)
        return digest.hexdigest(), rejected_bytes


def write_summary(sink: Sink, summary: PartSummary) -> None:
    footer = dump_manifest(summary)
    sink.write(footer + len(footer).to_bytes(8, "little"))


def read_summary(place: Location) -> PartSummary | None:
    """None if the part is absent or its end is damaged."""
    return _read_end(place)[0]


def read_checked(place: Location, check_ids: bool = True) -> PartSummary | None:
    """The summary, or None if the part is absent or any of it is damaged."""
    summary, body = _read_end(place)
    if summary is None:
        return None
    if check_ids or body is not None or summary.tables_checksum is None:
        found = place.checksum(summary.body.bytes) if body is None else checksum(body)
        return summary if found == summary.body.xxh3_128 else None
    digest = xxhash.xxh3_128()
    for start in range(summary.id_bytes, summary.body.bytes, _CHUNK_BYTES):
        digest.update(place.read(start, min(start + _CHUNK_BYTES, summary.body.bytes)))
    return summary if digest.hexdigest() == summary.tables_checksum else None


def document_chunks(place: Location, summary: PartSummary) -> Iterator[np.ndarray]:
    """The document table, a bounded number of rows at a time."""
    for first in range(0, summary.documents, _CHUNK_DOCUMENTS):
        rows = first, min(first + _CHUNK_DOCUMENTS, summary.documents)
        yield np.frombuffer(place.read(*(summary.id_bytes + DOCUMENT.itemsize * row for row in rows)), DOCUMENT)


def read_rejected(place: Location) -> Iterator[list[tuple[int, str]]]:
    """The number and reason of each rejected record, some at a time."""
    summary = read_summary(place)
    if summary is None:
        raise PipelineError(f"{place} was changed during the run. Run again to rebuild it.")
    if not summary.rejected_bytes:
        yield summary.rejected_records
        return
    with place.open() as file:
        file.seek(summary.body.bytes - summary.rejected_bytes)
        lines = itertools.islice(gzip.GzipFile(fileobj=file), summary.rejected)  # No further, into the summary.
        while some := list(map(orjson.loads, itertools.islice(lines, 10_000))):
            yield some


def _read_end(place: Location) -> tuple[PartSummary | None, bytes | None]:
    """The summary and, of a part so small that one read took it all, what comes before."""
    entry = place.stat()
    if entry is None:
        return None, None
    tail = place.read(max(0, entry.size - _TAIL_BYTES), entry.size)
    length = int.from_bytes(tail[-8:], "little")
    start = entry.size - 8 - length
    if start < 0:
        return None, None
    footer = tail[-8 - length : -8] if length + 8 <= len(tail) else place.read(start)[:-8]
    summary = parse_manifest(PartSummary, footer, place)
    if summary is None or summary.body.bytes != start:
        return None, None
    return summary, tail[:start] if len(tail) == entry.size else None
