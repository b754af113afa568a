"""Common Crawl's WET files. A record's fields are `text` and its WARC headers."""

from collections.abc import Iterator
from typing import Any

from warcio.archiveiterator import WARCIterator
from warcio.exceptions import ArchiveLoadFailed

from tokenize_pipeline.corpus.readers.base import Batch, Input
from tokenize_pipeline.corpus.readers.json_records import pick_fields
from tokenize_pipeline.corpus.streams import CHUNK_BYTES, Chunks, Unreadable, as_file, line_blocks


def read_wet(source: Input) -> Iterator[Batch]:
    records: list[Any] = []
    done, size = 0, 0
    for record, length in _conversions(source):
        records.append(record)
        size += length + 1024
        if size > CHUNK_BYTES:
            yield pick_fields(range(done + 1, done + 1 + len(records)), records, source.options)
            records, done, size = [], done + len(records), 0
    yield pick_fields(range(done + 1, done + 1 + len(records)), records, source.options)


def _conversions(source: Input) -> Iterator[tuple[Any, int]]:
    """warcio takes a cut-off record for a short one, and only warns of a wrong length."""
    archive = WARCIterator(as_file(_bounded_lines(source)), no_record_parse=True)
    try:
        for record in archive:
            if record.rec_type in ("response", "request", "resource"):
                raise Unreadable("it holds crawled pages, not their text. Use the crawl's WET files")
            if not (record.rec_headers.get_header("Content-Length") or "").isdecimal():
                raise _damaged("a record has no length")
            fits = record.length <= source.options.max_document_size
            content = record.raw_stream.read() if fits else b""
            archive.read_to_end()
            if archive.err_count or record.raw_stream.limit:
                raise _damaged("a record is not as long as its header says")
            if record.rec_type == "conversion":
                yield {**dict(record.rec_headers.headers), "text": content} if fits else source.too_large, len(content)
    except ArchiveLoadFailed:
        raise _damaged("a record does not start with WARC/") from None


def _bounded_lines(source: Input) -> Chunks:
    for block in line_blocks(source.utf8(by_line=False), max(source.options.max_document_size, CHUNK_BYTES)):
        if block is None:
            raise Unreadable(source.too_large.reason)
        yield block


def _damaged(how: str) -> Unreadable:
    return Unreadable(f"it is damaged or cut off, or is no WET file ({how}). Fetch it again")
