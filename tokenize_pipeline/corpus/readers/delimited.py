"""CSV and TSV, by the `csv` module.

It is given the bytes as Latin-1, which changes none, so that a text in the wrong encoding is one bad record.
"""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from tokenize_pipeline.corpus.files import WHOLE_RECORD, ReadOptions
from tokenize_pipeline.corpus.readers.base import Bad, Batch, Fields, Input, missing_field
from tokenize_pipeline.corpus.streams import CHUNK_BYTES, Chunks, Unreadable, line_blocks, peek, terminated
from tokenize_pipeline.quantities import counted

MAX_TITLE_LINES = 20
_LONE_CR = re.compile(r"\r(?!\n)")
_HIDDEN_CR = "\u0100"  # Beyond Latin-1. `csv` would end a row at a lone CR, which is text.


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    spaced: bool  # A space follows each delimiter, so in the rows too it is no part of a cell.


def read_delimited(source: Input) -> Iterator[Batch]:
    options = source.options
    csv.field_size_limit(2**31 - 1)  # `_Rows` applies `max_document_size`.
    lines = _lines(source)
    first = list(itertools.islice(lines, MAX_TITLE_LINES + 1))
    if not any(line.strip() for line in first):
        return
    skipped, header = _find_header([line.replace(_HIDDEN_CR, "").encode("latin-1") for line in first], options)
    if any(line.strip(" \t\r\n,;") for line in first[:skipped]):
        source.notes.append(f"the header is line {skipped + 1}, and what stands above it is not read")
    fields = _Fields(header, options)
    numbers: list[int] = []
    rows: list[list[str] | Bad] = []
    size = 0
    for number, row, length in _Rows(itertools.chain(first[skipped + 1 :], lines), skipped + 2, header, source):
        numbers.append(number)
        rows.append(row)
        if (size := size + length + 64) > CHUNK_BYTES:
            yield fields.pick(numbers, rows)
            numbers, rows, size = [], [], 0
    yield fields.pick(numbers, rows)


def _lines(source: Input) -> Iterator[str]:
    for block in line_blocks(_with_line_feeds(source.utf8(by_line=False)), source.options.max_document_size):
        if block is None:  # The line may be inside a quoted cell, so what follows it is unknown.
            raise Unreadable(source.too_large.reason)
        text = terminated(block).decode("latin-1")
        yield from io.StringIO(_LONE_CR.sub(_HIDDEN_CR, text) if "\r" in text else text, "\n")


def _with_line_feeds(chunks: Chunks) -> Chunks:
    """If the first line ends in a lone CR, as a Mac's spreadsheet saves it, they all may."""
    head = peek(chunks, 1 << 16)
    chunks = itertools.chain([head], chunks)
    if b"\r" not in head.partition(b"\n")[0].rstrip(b"\r"):
        yield from chunks
        return
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("latin-1")(), translate=True)
    yield from (decoder.decode(chunk).encode("latin-1") for chunk in chunks)


def _headers(line: bytes, options: ReadOptions) -> list[Header]:
    """The line as a header under each likely delimiter, the one with the most columns first."""
    usual = "\t,;|" if options.kind.format == "tsv" else ",;\t|"
    text = line[:100_000].decode(errors="replace").replace("\r", "").replace("\n", "")
    found = []
    for delimiter in options.delimiter or usual:
        names = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        spaced = text.count(delimiter) == text.count(delimiter + " ") > 0
        found.append(Header(delimiter, [name.strip() for name in names], spaced))
    return sorted(found, key=lambda header: -len(header.names))


def _find_header(lines: list[bytes], options: ReadOptions) -> tuple[int, Header]:
    found = [(number, header) for number, line in enumerate(lines) for header in _headers(line, options)]
    if options.text_field == WHOLE_RECORD:
        return _likeliest_header(found)
    named = [(number, header) for number, header in found if _columns(header, options.text_field)]
    if not named:
        number, widest = max(found[: 4 * 5], key=lambda item: len(item[1].names))
        reason = missing_field("text_field", options.text_field, widest.names).reason
        raise Unreadable(f"{reason}. A header row is needed", number + 1)
    number, header = named[0]
    # Below a real header, the word may simply be a value. Titles fill fewer cells than the header does.
    width = sum(map(bool, header.names))
    for above, other in found:
        filled = sum(map(bool, other.names))
        if above < number and other.delimiter == header.delimiter and filled >= width and (width > 1 or number > 3):
            raise Unreadable(missing_field("text_field", options.text_field, other.names).reason, above + 1)
    return number, header


def _likeliest_header(found: list[tuple[int, Header]]) -> tuple[int, Header]:
    """With no name to look for: the first line that is as wide as most are, and has a name in nearly every cell."""
    filled = [(number, header) for number, header in found if any(header.names)] or found
    widths = Counter((header.delimiter, len(header.names)) for _, header in filled if len(header.names) > 1)
    shapes = sorted(widths, key=lambda shape: -widths[shape])
    first, widest = filled[0]
    # Rows that span lines hide the width, so a first line of short names is believed.
    if len(widest.names) > 1 and all(re.fullmatch(r"[\w .:-]{1,30}", name) for name in widest.names[1:]):
        return first, widest
    for number, header in filled:
        is_named = sum(map(bool, header.names)) >= max(2, len(header.names) - 1)
        is_short = all(len(name) <= 30 and not name.endswith(".") for name in header.names)
        if shapes and (header.delimiter, len(header.names)) == shapes[0] and is_named and is_short:
            return number, header
    return first, widest


def _columns(header: Header, name: str) -> list[int]:
    exact = [n for n, found in enumerate(header.names) if found == name]
    return exact or [n for n, found in enumerate(header.names) if found.casefold() == name.strip().casefold()]


class _Rows:
    """Each row's line, its cells or its fault, and its size."""

    def __init__(self, lines: Iterator[str], line: int, header: Header, source: Input) -> None:
        self._lines, self._line, self._header, self._source = lines, line, header, source
        self._width = max((n + 1 for n, name in enumerate(header.names) if name), default=0)
        self._taken: list[str] = []  # The lines of this row.
        self._again: list[str] = []  # Lines to be read once more, the next one last.
        self._size = 0
        quoting = csv.QUOTE_MINIMAL if source.options.quotes else csv.QUOTE_NONE
        self._dialect: dict[str, Any] = {"delimiter": header.delimiter, "quoting": quoting, "strict": True}

    def __iter__(self) -> Iterator[tuple[int, list[str] | Bad, int]]:
        reader = self._reader(self._header.spaced)
        spaced_quote = f'{self._header.delimiter} "' if self._source.options.quotes else None
        while (row := self._parse(reader)) or self._taken:
            first = self._taken[0]
            if spaced_quote and (spaced_quote in first or first.startswith(' "')):
                row = self._with_spaced_quotes(row)
            if isinstance(row, Bad):
                self._give_back(1)  # The quote that is at fault may have swallowed good rows.
                reader = self._reader(self._header.spaced)
            if isinstance(row, Bad) or not self._is_blank(row, first):
                yield self._line, row if isinstance(row, Bad) else self._checked(row), self._size
            self._line += len(self._taken)

    def _reader(self, skips_spaces: bool) -> Iterator[list[str]]:
        lines: Any = iter(self._next_line, None)
        return csv.reader(lines, skipinitialspace=skips_spaces, **self._dialect)

    def _next_line(self) -> str | None:
        line = self._again.pop() if self._again else next(self._lines, None)
        if line is not None:
            self._taken.append(line)
            self._size += len(line)
            if self._size > self._source.options.max_document_size + 2:
                raise Unreadable(f"a quote is never closed, or {self._source.too_large.reason}", self._line)
        return line

    def _give_back(self, kept: int) -> None:
        self._again += reversed(self._taken[kept:])
        del self._taken[kept:]

    def _parse(self, reader: Iterator[list[str]]) -> list[str] | Bad:
        self._taken, self._size = [], 0
        try:
            return next(reader, [])
        except csv.Error as error:
            what = "a quote is never closed" if "end of data" in str(error) else "there is text after a closing quote"
            return Bad(
                f'{what}. Write a quote inside a cell as ""; if quotes are plain text in this file, set `quotes: false`'
            )

    def _with_spaced_quotes(self, row: list[str] | Bad) -> list[str] | Bad:
        """People type a space before a quoted cell."""
        if isinstance(row, Bad) or not any(cell.startswith(' "') for cell in row):
            return row
        for skips in (True, self._header.spaced):
            self._give_back(0)
            row = self._parse(self._reader(skips))
            if not isinstance(row, Bad):
                break
        return row

    def _is_blank(self, row: list[str], line: str) -> bool:
        """Spreadsheets add rows that are only delimiters."""
        if row and row[0].strip():
            return False
        return not line.strip(f" \t\r\n{self._header.delimiter}") and not len(row) == self._width == 1

    def _checked(self, row: list[str]) -> list[str] | Bad:
        if len(row) != self._width and (len(row) < self._width or any(row[self._width :])):
            return Bad(
                f"the row has {counted(len(row), 'cell')}, but the header has {self._width}. "
                f"Put quotes around a text that holds {self._header.delimiter!r} or a line end, or set `delimiter`"
            )
        # Where every line end is CRLF, in the cell as in the row, the file was converted as a whole.
        if len(self._taken) > 1 and self._taken[-1].endswith("\r\n"):
            return [cell.replace("\r\n", "\n") if cell.count("\r\n") == cell.count("\n") else cell for cell in row]
        return row


class _Fields:
    def __init__(self, header: Header, options: ReadOptions) -> None:
        self._header, self._options = header, options
        if options.text_field != WHOLE_RECORD:
            self.pick([], [])  # A missing column is an error even where there are no rows.

    def pick(self, numbers: list[int], rows: list[list[str] | Bad]) -> Batch:
        options = self._options
        fields = [self._asked_for(rows)] if options.fields else []
        if options.text_field == WHOLE_RECORD:
            names = self._header.names
            return Batch(
                numbers,
                [row if isinstance(row, Bad) else dict(zip(names, map(_bytes, row), strict=False)) for row in rows],
                fields=fields,
            )
        texts, languages = self._column(rows, "text_field", options.text_field), None
        if options.language_field:
            cells = self._column(rows, "language_field", options.language_field)
            languages = [cell.decode(errors="replace").strip() if isinstance(cell, bytes) else None for cell in cells]
        return Batch(numbers, texts, languages, fields=fields)

    def _asked_for(self, rows: list[list[str] | Bad]) -> Fields:
        columns = {
            name: [None if isinstance(cell, Bad) else cell for cell in self._column(rows, "keep_fields", name)]
            for name in self._options.fields
            if _columns(self._header, name)
        }
        return Fields(len(rows), columns, self._header.names)

    def _column(self, rows: list[list[str] | Bad], setting: str, name: str) -> list[bytes | Bad]:
        columns = _columns(self._header, name)
        if len(columns) > 1:
            raise Unreadable(f"{len(columns)} columns are named {name!r}. Rename all but one")
        if not columns:
            raise Unreadable(missing_field(setting, name, self._header.names).reason)
        return [row if isinstance(row, Bad) else _bytes(row[columns[0]]) for row in rows]


def _bytes(cell: str) -> bytes:
    return cell.replace(_HIDDEN_CR, "\r").encode("latin-1")
