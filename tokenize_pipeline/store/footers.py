"""Files that end in a manifest of themselves: body | manifest (JSON) | manifest's length (u64)."""

from typing import Generic, NamedTuple, TypeVar

from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.manifests import dump_manifest, parse_manifest
from tokenize_pipeline.store.sink import Sink

TAIL_BYTES = 1 << 15

Content = TypeVar("Content")


class Footer(NamedTuple, Generic[Content]):
    content: Content
    start: int
    body: bytes | None  # Of a file so small that one read took it all.


def write_footer(sink: Sink, content: object) -> None:
    footer = dump_manifest(content)
    sink.write(footer + len(footer).to_bytes(8, "little"))


def read_footer(kind: type[Content], file: Location) -> Footer[Content] | None:
    """None if the file is absent or its end is damaged."""
    if (entry := file.stat()) is None:
        return None
    tail = file.read(max(0, entry.size - TAIL_BYTES), entry.size)
    length = int.from_bytes(tail[-8:], "little")
    if (start := entry.size - 8 - length) < 0:
        return None
    footer = tail[-8 - length : -8] if length + 8 <= len(tail) else file.read(start, start + length)
    content = parse_manifest(kind, footer, file)
    return None if content is None else Footer(content, start, tail[:start] if len(tail) == entry.size else None)
