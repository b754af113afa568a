"""Parquet, and Arrow in its file and stream forms. Records are numbered by row."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from tokenize_pipeline.corpus.conversations import fields_read
from tokenize_pipeline.corpus.files import WHOLE_RECORD, ReadOptions
from tokenize_pipeline.corpus.readers.base import Batch, Fields, Input, missing_field
from tokenize_pipeline.corpus.streams import CHUNK_BYTES, Unreadable, as_file, peek, read_chunks

_READ_BYTES = 8 << 20  # On a remote store each read is a request. None goes past the end of its column.
_WHOLE_ROWS = 100
# That of the file whose parts this worker is reading. A large file has hundreds, and a footer of megabytes.
_footers: dict[str, Any] = {}


def read_parquet(source: Input) -> Iterator[Batch]:
    import pyarrow.parquet as pq

    with source.seekable() as file, _damage("Parquet"):
        known = _footers.get(source.digest)
        table = pq.ParquetFile(
            file, metadata=known, buffer_size=_READ_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        if source.span and source.digest and not known:
            _footers.clear()
            _footers[source.digest] = table.metadata
        paths = _paths(table.schema_arrow, source.options)
        asked = _Asked(table.schema_arrow, source.options)
        groups = [table.metadata.row_group(n) for n in range(table.num_row_groups)]
        size, total = file.seek(0, 2), max(1, sum(group.total_byte_size for group in groups))
        start, end = source.span or (0, size)
        row, before = 0, 0
        for number, group in enumerate(groups):
            # Row groups are dealt out to the ranges in order, by their share of the data.
            if start <= min(before * size // total, size - 1) < end:
                # Dictionary encoding can hide a text's true size, so batches are never large.
                rows = min(1024, max(1, group.num_rows * CHUNK_BYTES // max(1, group.total_byte_size)))
                columns = [".".join(path) for path in paths] or _chat_columns(table.schema_arrow, source.options)
                columns = columns and list(dict.fromkeys([*columns, *asked.paths]))
                yield from _batches(table.iter_batches(rows, [number], columns, use_threads=False), paths, asked, row)
            row, before = row + group.num_rows, before + group.total_byte_size


def read_arrow(source: Input) -> Iterator[Batch]:
    stream, is_file = _arrow_stream(source)
    tail = _Tail(stream)
    with _damage("Arrow"):
        reader = pa.ipc.open_stream(tail, options=pa.ipc.IpcReadOptions(use_threads=False))
        yield from _batches(reader, _paths(reader.schema, source.options), _Asked(reader.schema, source.options), 0)
    # pyarrow takes a stream that is cut between two batches for a whole one.
    if not tail.last.endswith(b"\0\0\0\0") or tail.hit_end or (not is_file and stream.read(1)):
        raise Unreadable("the Arrow stream is cut off, or has more after its end mark. Fetch the file again")
    for _ in read_chunks(stream):  # The index, after which compression or an archive checks its checksum.
        pass


def _arrow_stream(source: Input) -> tuple[IO[bytes], bool]:
    """The file form is the stream form between a magic word and an index."""
    chunks = source.chunks()
    head = peek(chunks, 64)
    is_file = head.startswith(b"ARROW1")
    return as_file(itertools.chain([head[6:].lstrip(b"\0") if is_file else head], chunks)), is_file


class _Tail:
    """Passes reads through, and remembers how the last one ended."""

    closed = False

    def __init__(self, stream: Any) -> None:
        self._stream, self.last, self.hit_end = stream, b"", False

    def read(self, size: int) -> bytes:
        if size > 2**32:
            raise pa.ArrowInvalid("a batch is larger than 4 GB")
        data = self._stream.read(size)
        self.last, self.hit_end = data[-4:], len(data) < size
        return data


@contextlib.contextmanager
def _damage(format: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise Unreadable(f"it is damaged, or not {format} ({error}). Fetch it again, or set `format`") from None


def _column_names(schema: pa.Schema) -> list[str]:
    nested = [
        f"{outer.name}.{inner.name}" for outer in schema if pa.types.is_struct(outer.type) for inner in outer.type
    ]
    return [*schema.names, *nested]


def _paths(schema: pa.Schema, options: ReadOptions) -> list[list[str]]:
    paths: list[list[str]] = []
    if options.text_field == WHOLE_RECORD:
        return paths
    for setting, name in (("text_field", options.text_field), ("language_field", options.language_field)):
        if name:
            if (path := _path(schema, name)) is None:
                raise Unreadable(missing_field(setting, name, _column_names(schema)).reason)
            paths.append(path)
    return paths


def _path(schema: pa.Schema, name: str) -> list[str] | None:
    path, kind = [name] if name in schema.names else name.split("."), pa.struct(list(schema))
    for step in path:
        if not pa.types.is_struct(kind) or kind.get_field_index(step) < 0:
            return None
        kind = kind.field(step).type
    return path


class _Asked:
    """The columns of `options.fields`."""

    def __init__(self, schema: pa.Schema, options: ReadOptions) -> None:
        self.paths = {name: path for name in options.fields if (path := _path(schema, name))}
        self._names = _column_names(schema) if options.fields else []

    def of(self, batch: pa.RecordBatch) -> list[Fields]:
        # Copied, since a slice would keep the batch's text in memory.
        columns = {name: pa.concat_arrays([_nested(batch, path)]) for name, path in self.paths.items()}
        return [Fields(batch.num_rows, columns, self._names)] if self._names else []


def _chat_columns(schema: pa.Schema, options: ReadOptions) -> list[str] | None:
    """None for all of them, which a message about a missing one lists."""
    wanted = [name.partition(".")[0] for name in (*options.messages_field, options.language_field) if name]
    if not options.messages_field or not set(wanted) <= set(schema.names):
        return None
    return [name for name in schema.names if name in (*wanted, *fields_read(options.messages_field))]


def _batches(batches: Iterator[pa.RecordBatch], paths: list[list[str]], asked: _Asked, row: int) -> Iterator[Batch]:
    for batch in batches:
        if not paths:
            for start in range(0, batch.num_rows, _WHOLE_ROWS):
                records = _whole_records(some := batch.slice(start, _WHOLE_ROWS))
                yield Batch(range(row + 1, row + 1 + len(records)), records, fields=asked.of(some))
                row += len(records)
            continue
        columns = [_column(batch, path) for path in paths]
        step = max(1, batch.num_rows * CHUNK_BYTES // max(1, columns[0].nbytes + 8 * batch.num_rows))
        for start in range(0, batch.num_rows, step):
            texts = columns[0][start : start + step].to_pylist()
            languages = columns[1][start : start + step].to_pylist() if len(columns) > 1 else None
            numbers, fields = range(row + 1, row + 1 + len(texts)), asked.of(batch.slice(start, step))
            yield Batch(numbers, texts, languages and list(map(_as_text, languages)), fields=fields)
            row += len(texts)


def _whole_records(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """Times stay as Arrow has them, since Python cannot hold them all."""
    columns = [
        list(column) if pa.types.is_temporal(column.type) else _column(batch, [name]).to_pylist()
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
    ]
    return [dict(zip(batch.schema.names, values, strict=True)) for values in zip(*columns, strict=True)]


def _as_text(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _nested(batch: pa.RecordBatch, path: list[str]) -> pa.Array:
    column = batch.column(path[0])
    for step in path[1:]:
        column = column.flatten()[column.type.get_field_index(step)]  # Unlike field(), it keeps the parent's nulls.
    return column


def _column(batch: pa.RecordBatch, path: list[str]) -> pa.Array:
    column = _nested(batch, path)
    # As bytes, a text in the wrong encoding is one bad record, not a broken batch.
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        column = column.view(pa.binary() if pa.types.is_string(column.type) else pa.large_binary())
    column.validate(full=True)
    return column
