"""A part: one language's encoded documents from one input file, or of one range of a large file.

    ids | document table | segment lengths | rejected records | summary (JSON) | summary's length (u64)

The ids come first and lie end to end, so any document is one ranged read on any store.
"""

import contextlib
import dataclasses
import gzip
import io
import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np
import orjson
import xxhash

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.counts import ChatCounts, ReadCounts, totals
from tokenize_pipeline.store.footers import TAIL_BYTES, read_footer, write_footer
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sink import FileFacts, Sink

DOCUMENT = np.dtype([("hash", "<u8", 2), ("record", "<i8"), ("length", "<u4"), ("segments", "<u4")])
# Conversations are stored in four bytes a token, with this bit set where there is no loss. Their `segments` is the
# position of the first token that can be learned.
UNTRAINED, LABELLED_TYPE = 1 << 31, np.dtype("<u4")
_CHUNK_DOCUMENTS = 1 << 17
_CHUNK_BYTES = 1 << 22
_CACHED_BYTES = 1 << 18  # So many are hashed while they are still in the processor's cache.


class ChangedPart(PipelineError):
    """It was whole when the run last looked."""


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


class StoredPart(NamedTuple):
    file: Location
    # In a bundle, whose index has the summary:
    start: int = 0
    summary: PartSummary | None = None

    def read(self, start: int, end: int) -> bytes:
        return self.file.read(self.start + start, self.start + end)

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        size = _CACHED_BYTES if self.file.is_local else _CHUNK_BYTES
        return (self.read(first, min(first + size, end)) for first in range(start, end, size))


class PartTables:
    """What follows a part's ids, while those are still being written. Large tables wait on disk."""

    def __init__(self, memory_bytes: int) -> None:
        self._memory_bytes = memory_bytes
        self._tables: dict[int, IO[bytes]] = {}  # In their order in the part. Most parts need only the first.
        self._compressed: io.BufferedWriter | None = None
        self.rejected = 0
        self.first_rejected: list[tuple[int, str]] = []

    def add_documents(self, rows: bytes) -> None:
        self._table(0).write(rows)

    def add_segments(self, lengths: bytes) -> None:
        self._table(1).write(lengths)

    def reject(self, record: int, reason: str) -> None:
        if self._compressed is None:
            self.first_rejected = [(record, reason)]
            self._compressed = io.BufferedWriter(gzip.GzipFile("", "wb", 1, self._table(2), mtime=0))
        self._compressed.write(orjson.dumps([record, reason], option=orjson.OPT_APPEND_NEWLINE))
        self.rejected += 1

    def append_to(self, sink: Sink) -> tuple[str, int]:
        """Returns their checksum, and the size of the rejected records."""
        if self._compressed:
            self._compressed.close()
        digest, rejected_bytes = xxhash.xxh3_128(), self._table(2).tell() if self.rejected else 0
        for _, table in sorted(self._tables.items()):
            with table:
                table.seek(0)
                while chunk := table.read(_CHUNK_BYTES):
                    digest.update(chunk)
                    sink.write(chunk)
        return digest.hexdigest(), rejected_bytes

    def _table(self, number: int) -> IO[bytes]:
        if number not in self._tables:
            self._tables[number] = tempfile.SpooledTemporaryFile(self._memory_bytes)  # noqa: SIM115
        return self._tables[number]


def join_parts(parts: list[StoredPart], target: Location) -> PartSummary:
    """Write one part that holds the documents of them all, in order. Every byte is checked on the way."""
    summaries, tables = [_intact(part, read_summary(part)) for part in parts], PartTables(_CHUNK_BYTES)
    with target.create() as sink:
        for part, own in zip(parts, summaries, strict=True):
            digest, table_end = xxhash.xxh3_128(), own.id_bytes + own.documents * DOCUMENT.itemsize
            bounds = [0, own.id_bytes, table_end, own.body.bytes - own.rejected_bytes, own.body.bytes]
            for write, span in zip(
                [sink.write, tables.add_documents, tables.add_segments, len],
                itertools.pairwise(bounds),
                strict=True,
            ):
                for chunk in part.chunks(*span):
                    digest.update(chunk)
                    write(chunk)
            _intact(part, own if digest.hexdigest() == own.body.xxh3_128 else None)
            for record, reason in itertools.chain.from_iterable(read_rejected(part)):
                tables.reject(record, reason)
        id_bytes, (tables_checksum, rejected_bytes) = sink.size, tables.append_to(sink)
        summary = dataclasses.replace(
            summaries[-1],
            **totals(ReadCounts, summaries),
            largest_id=max(own.largest_id for own in summaries),
            rejected_records=tables.first_rejected,
            id_bytes=id_bytes,
            body=sink.facts,
            tables_checksum=tables_checksum,
            rejected_bytes=rejected_bytes,
            chat=summaries[-1].chat and sum((own.chat for own in summaries if own.chat), ChatCounts()),
        )
        write_footer(sink, summary)
    return summary


def read_summary(part: StoredPart) -> PartSummary | None:
    """None if the part is absent or its end is damaged."""
    return _read_end(part)[0]


def read_checked(part: StoredPart, check_ids: bool = True) -> PartSummary | None:
    """The summary, or None if the part is absent or any of it is damaged."""
    summary, body = _read_end(part)
    if summary is None:
        return None
    start, expected, digest = 0, summary.body.xxh3_128, xxhash.xxh3_128()
    if summary.tables_checksum and not check_ids and summary.body.bytes > TAIL_BYTES:
        start, expected = summary.id_bytes, summary.tables_checksum
    with contextlib.suppress(FileNotFoundError):
        for chunk in part.chunks(start, summary.body.bytes) if body is None else [body[start:]]:
            digest.update(chunk)
        return summary if digest.hexdigest() == expected else None
    return None


def document_chunks(part: StoredPart, summary: PartSummary) -> Iterator[np.ndarray]:
    """The document table, a bounded number of rows at a time."""
    for first in range(0, summary.documents, _CHUNK_DOCUMENTS):
        rows = first, min(first + _CHUNK_DOCUMENTS, summary.documents)
        yield np.frombuffer(part.read(*(summary.id_bytes + DOCUMENT.itemsize * row for row in rows)), DOCUMENT)


def read_rejected(part: StoredPart) -> Iterator[list[tuple[int, str]]]:
    """The number and reason of each rejected record, some at a time."""
    summary = _intact(part, read_summary(part))
    if not summary.rejected_bytes:
        yield summary.rejected_records
        return
    with part.file.open() as file:
        file.seek(part.start + summary.body.bytes - summary.rejected_bytes)
        lines = itertools.islice(gzip.GzipFile(fileobj=file), summary.rejected)  # No further, into what follows.
        while some := list(map(orjson.loads, itertools.islice(lines, 10_000))):
            yield some


def _intact(part: StoredPart, summary: PartSummary | None) -> PartSummary:
    if summary is None:
        raise ChangedPart(f"{part.file} was changed during the run. Run again to rebuild it.")
    return summary


def _read_end(part: StoredPart) -> tuple[PartSummary | None, bytes | None]:
    if part.summary:
        return part.summary, None
    found = read_footer(PartSummary, part.file)
    return (found.content, found.body) if found and found.content.body.bytes == found.start else (None, None)
