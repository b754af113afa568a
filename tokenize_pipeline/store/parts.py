"""A part: one language's encoded documents from one input file, or of one range of a large file.

    ids | document table | segment lengths | summary (JSON) | summary's length (u64)

The ids come first and lie end to end, so any document is one ranged read on any store.
"""

from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.store.keys import checksum
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import Manifest, dump_manifest, parse_manifest
from tokenize_pipeline.store.sink import Sink

DOCUMENT = np.dtype([("hash", "<u8", 2), ("record", "<i8"), ("length", "<u4"), ("segments", "<u4")])
_TAIL_BYTES = 1 << 15


def id_type(largest_id: int) -> np.dtype:
    return np.dtype("<u2" if largest_id < 2**16 else "<u4")


@dataclass(frozen=True)
class PartIndex:
    summary: Manifest
    tables: bytes  # As bytes, they travel from a worker many times more cheaply than small arrays.


def join_tables(indexes: list[PartIndex]) -> tuple[np.ndarray, np.ndarray]:
    """The documents of all, and the lengths of their segments."""
    cut = [(memoryview(index.tables), index.summary["table_rows"] * DOCUMENT.itemsize) for index in indexes]
    return (
        np.frombuffer(b"".join(tables[:end] for tables, end in cut), DOCUMENT),
        np.frombuffer(b"".join(tables[end:] for tables, end in cut), "<u4"),
    )


def finish_part(sink: Sink, documents: bytearray, segment_lengths: bytearray, summary: Manifest) -> Manifest:
    """Append all that follows the ids."""
    id_bytes = sink.size
    sink.write(documents)
    sink.write(segment_lengths)
    summary = {**summary, "id_bytes": id_bytes, "table_rows": summary["documents"], "body": sink.facts}
    footer = dump_manifest(summary)
    sink.write(footer + len(footer).to_bytes(8, "little"))
    return summary


def read_summary(place: Location) -> Manifest | None:
    """None if the part is absent or its end is damaged."""
    return _read_end(place)[0]


def read_index(place: Location) -> PartIndex | None:
    """Check every byte of the part and return all but its ids. None if it is absent or damaged."""
    summary, body = _read_end(place)
    if summary is None:
        return None
    size = summary["body"]["bytes"]
    if (place.checksum(size) if body is None else checksum(body)) != summary["body"]["xxh3_128"]:
        return None
    return PartIndex(summary, place.read(summary["id_bytes"], size) if body is None else body[summary["id_bytes"] :])


def _read_end(place: Location) -> tuple[Manifest | None, bytes | None]:
    """The summary and, of a part so small that one read took it all, what comes before."""
    entry = place.stat()
    if entry is None:
        return None, None
    tail = place.read(max(0, entry.size - _TAIL_BYTES), entry.size)
    length = int.from_bytes(tail[-8:], "little")
    start = entry.size - 8 - length
    if start < 0:
        return None, None
    summary = parse_manifest(tail[-8 - length : -8] if length + 8 <= len(tail) else place.read(start)[:-8], place)
    if summary is None or summary["body"]["bytes"] != start:
        return None, None
    return summary, tail[:start] if len(tail) == entry.size else None
