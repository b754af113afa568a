"""What every reader takes and gives."""

import contextlib
import functools
import importlib
import io
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

from tokenize_pipeline.corpus import streams
from tokenize_pipeline.corpus.downloads import through_copy
from tokenize_pipeline.corpus.files import Part, ReadOptions
from tokenize_pipeline.corpus.pointers import LONGEST_POINTER, pointer_fault
from tokenize_pipeline.corpus.streams import Chunks, Unreadable
from tokenize_pipeline.quantities import first_few, human_bytes

MAX_UNPACKED_BYTES = 8 * 10**9
_QUICK_BATCH_BYTES = 1 << 18  # Its objects stay in the processor's cache from parsing to encoding.

# Of an archive: its name, and its content, whole if it is small. None for a link or a device.
Member = tuple[str, bytes | Chunks | None]


class Bad(NamedTuple):
    """Stands in a batch for a record that could not be read."""

    reason: str


class Fields(NamedTuple):
    """Of some consecutive records: those of `options.fields` that any of them has."""

    records: int
    columns: dict[str, Any]  # Each an Arrow array or a list. A table's cells, which have no type, are bytes.
    others: Sequence[str] = ()  # For a message, where one is missing: the names that there are.


class Batch(NamedTuple):
    """Records as they were found. `documents.py` decides which are documents, empty or bad."""

    records: Sequence[int]  # The line, or where there are none the position, counted from 1.
    texts: list[Any]
    languages: list[Any] | None = None
    members: list[tuple[str, int]] | None = None  # In an archive: the member, and the record in it.
    fields: Sequence[Fields] = ()  # If there are any, they cover all the records.


@dataclass
class Input:
    file: IO[bytes]
    options: ReadOptions
    span: tuple[int, int] | None = None  # Only for a range of a splittable file.
    depth: int = 0  # The number of archives around it.
    notes: list[str] = field(default_factory=list)
    digest: str = ""  # Of the whole file, if it is known.
    lines: int = 0  # Left by a reader whose numbers start again in each range.

    def chunks(self) -> Chunks:
        chunks = streams.read_line_range(self.file, *self.span) if self.span else streams.read_chunks(self.file)
        compression = self.options.kind.compression
        return streams.decompress(chunks, compression) if compression else chunks

    def utf8(self, by_line: bool = True) -> Chunks:
        if self.span and self.span[0]:
            return self.chunks()
        return streams.to_utf8(self.chunks(), self.options.encoding, by_line)

    def numbered_lines(self, chunks: Chunks) -> Iterator[Batch]:
        """Batches of lines, with their line ends."""
        options = self.options
        # Each language and field costs something for each batch.
        size = -1 if options.language_field or options.fields else _QUICK_BATCH_BYTES
        for block in streams.line_blocks(chunks, options.max_document_size):
            found: Iterable[list[Any]] = (
                [[self.too_large]] if block is None else iter(functools.partial(io.BytesIO(block).readlines, size), [])
            )
            for lines in found:
                yield Batch(range(self.lines + 1, self.lines + 1 + len(lines)), lines)
                self.lines += len(lines)

    @contextlib.contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        if self.file.seekable() and not self.options.kind.compression:
            yield self.file
            return
        with tempfile.TemporaryFile() as copy:
            for chunk in self.chunks():
                if copy.write(chunk) and copy.tell() > MAX_UNPACKED_BYTES:
                    raise Unreadable(f"it unpacks to more than {human_bytes(MAX_UNPACKED_BYTES)}. Unpack it first")
            copy.seek(0)
            yield copy

    @property
    def too_large(self) -> Bad:
        return too_large(self.options)


@contextlib.contextmanager
def open_part(part: Part, notes: list[str]) -> Iterator[Input]:
    file, start, end = part
    span = None if part.size == file.entry.size else (start, end)
    jumps = file.options.traits.splits_by == "row groups" and not file.options.kind.compression
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(file.location.open(file.entry, 0 if jumps else end if span else None))
        if file.copy:
            raw = stack.enter_context(through_copy(stream, file.copy / str(start)))
            stream = raw if jumps else io.BufferedReader(raw)
        if 0 < file.entry.size <= LONGEST_POINTER:
            refuse_pointer(content := stream.read(LONGEST_POINTER))
            stream = io.BytesIO(content)
        yield Input(stream, file.options, span, notes=notes, digest=file.digest)


def refuse_pointer(content: bytes) -> None:
    if fault := pointer_fault(content):
        raise Unreadable(fault)


def read_batches(source: Input) -> Iterator[Batch]:
    return _reader(source.options.traits.reader)(source)


@functools.cache
def _reader(name: str) -> Callable[[Input], Iterator[Batch]]:
    module, _, function = name.partition(".")
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)


def too_large(options: ReadOptions) -> Bad:
    return Bad(
        f"the record is larger than {human_bytes(options.max_document_size)}. Raise `max_document_size`; "
        "or, for plain text, set `separator`, `documents: line` or `documents: paragraph`"
    )


def missing_field(setting: str, name: str, present: Sequence[object]) -> Bad:
    fields = first_few([repr(str(field)[:40]) for field in present], 20) or "none"
    return Bad(f"there is no field {name!r}. The fields are: {fields}. Set `{setting}` to the right one")
