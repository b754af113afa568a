"""A part: one language's encoded documents from one input file, or of one range of a large file.

    ids | document table | segment lengths | summary (JSON) | summary's length (u64)

The ids come first and lie end to end, so any document is one ranged read on any store.
"""

from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.store.counts import ReadCounts
from tokenize_pipeline.store.keys import checksum
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import dump_manifest, parse_manifest
from tokenize_pipeline.store.sink import FileFacts, Sink

DOCUMENT = np.dtype([("hash", "<u8", 2), ("record", "<i8"), ("length", "<u4"), ("segments", "<u4")])
_TAIL_BYTES = 1 << 15


def id_type(largest_id: int) -> np.dtype:
    return np.dtype("<u2" if largest_id < 2**16 else "<u4")


@dataclass(frozen=True)
class PartSummary(ReadCounts):
    largest_id: int
    lines: int
    notes: list[str]
    rejected_records: list[tuple[int, str]]
    id_bytes: int
    body: FileFacts  # Of all that comes before the summary.
    tables_checksum: str | None = None


@dataclass(frozen=True)
class PartIndex:
    summary: PartSummary
    tables: bytes  # As bytes, they travel from a worker many times more cheaply than small arrays.

    @property
    def documents(self) -> np.ndarray:
        return np.frombuffer(self.tables, DOCUMENT, self.summary.documents)


def join_tables(indexes: list[PartIndex]) -> tuple[np.ndarray, np.ndarray]:
    """The documents of all, and the lengths of their segments."""
    cut = [(memoryview(index.tables), index.summary.documents * DOCUMENT.itemsize) for index in indexes]
    return (
        np.frombuffer(b"".join(tables[:end] for tables, end in cut), DOCUMENT),
        np.frombuffer(b"".join(tables[end:] for tables, end in cut), "<u4"),
    )


def write_summary(sink: Sink, summary: PartSummary) -> None:
    footer = dump_manifest(summary)
    sink.write(footer + len(footer).to_bytes(8, "little"))


def read_summary(place: Location) -> PartSummary | None:
    """None if the part is absent or its end is damaged."""
    return _read_end(place)[0]


def read_index(place: Location, check_ids: bool = True) -> PartIndex | None:
    """Check the part and return all but its ids. None if it is absent or damaged."""
    summary, body = _read_end(place)
    if summary is None:
        return None
    size = summary.body.bytes
    tables = place.read(summary.id_bytes, size) if body is None else body[summary.id_bytes :]
    if check_ids or summary.tables_checksum is None:
        is_whole = (place.checksum(size) if body is None else checksum(body)) == summary.body.xxh3_128
    else:
        is_whole = checksum(tables) == summary.tables_checksum
    return PartIndex(summary, tables) if is_whole else None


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
