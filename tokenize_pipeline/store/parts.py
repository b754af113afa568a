"""A part: one language's encoded documents from one input file, or of one range of a large file.

    ids | document table | segment lengths | summary (JSON) | summary's length (u64)

The ids come first and lie end to end, so any document is one ranged read on any store.
"""

from dataclasses import dataclass

import numpy as np

from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import Manifest, dump_manifest, parse_manifest
from tokenize_pipeline.store.sink import Sink

DOCUMENT = np.dtype([("hash", "<u8", 2), ("record", "<i8"), ("length", "<u4"), ("segments", "<u4")])
_TAIL_BYTES = 4096


def id_type(largest_id: int) -> np.dtype:
    return np.dtype("<u2" if largest_id < 2**16 else "<u4")


@dataclass(frozen=True)
class PartIndex:
    summary: Manifest
    documents: np.ndarray
    segment_lengths: np.ndarray


def finish_part(sink: Sink, documents: np.ndarray, segment_lengths: np.ndarray, summary: Manifest) -> Manifest:
    """Append all that follows the ids."""
    id_bytes = sink.size
    sink.write(documents.tobytes())
    sink.write(segment_lengths.astype("<u4").tobytes())
    summary = {**summary, "id_bytes": id_bytes, "table_rows": len(documents), "body": sink.facts}
    footer = dump_manifest(summary)
    sink.write(footer + len(footer).to_bytes(8, "little"))
    return summary


def read_summary(place: Location) -> Manifest | None:
    """None if the part is absent or its end is damaged."""
    entry = place.stat()
    if entry is None:
        return None
    tail = place.read(max(0, entry.size - _TAIL_BYTES), entry.size)
    length = int.from_bytes(tail[-8:], "little")
    start = entry.size - 8 - length
    if start < 0:
        return None
    summary = parse_manifest(tail[-8 - length : -8] if length + 8 <= len(tail) else place.read(start)[:-8], place)
    return summary if summary and summary["body"]["bytes"] == start else None


def read_index(place: Location) -> PartIndex | None:
    """Check every byte of the part and return all but its ids. None if it is absent or damaged."""
    summary = read_summary(place)
    if summary is None or place.checksum(summary["body"]["bytes"]) != summary["body"]["xxh3_128"]:
        return None
    tables = place.read(summary["id_bytes"], summary["body"]["bytes"])
    documents = np.frombuffer(tables, DOCUMENT, summary["table_rows"])
    return PartIndex(summary, documents, np.frombuffer(tables, "<u4", offset=documents.nbytes))
