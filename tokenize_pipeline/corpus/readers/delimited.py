"""CSV and TSV.

A row is matched by one regular expression over the bytes. The `csv` module is five times slower, and
pyarrow gives no line numbers and reads an unclosed quote as one long cell.
"""

import csv
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tokenize_pipeline.corpus.files import ReadOptions
from tokenize_pipeline.corpus.readers.base import Bad, Batch, Input, missing_field
from tokenize_pipeline.corpus.streams import BARE_RETURNS, Chunks, Unreadable, line_blocks, peek, terminated

MAX_TITLE_LINES = 20
_QUOTE, _CR, _LF = b'"\r\n'
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    spaced: bool  # A space follows each delimiter, so in the rows too it is no part of a cell.


def read_delimited(source: Input) -> Iterator[Batch]:
    options = source.options
    blocks = _blocks(source)
    buffer = peek(blocks, 1 << 16)
    if not buffer.strip():
        return
    *lines, _ = buffer.split(b"\n", MAX_TITLE_LINES + 1)
    skipped, header = _find_header(lines, options)
    if title := [line for line in lines[:skipped] if line.strip(b" \t\r,;")]:
        source.notes.append(f"the header is line {skipped + 1}; the {len(title)} line(s) above it are not read")
    rows = _Rows(header, options)
    buffer, line = buffer[sum(len(text) + 1 for text in lines[: skipped + 1]) :], skipped + 2
    while True:
        more = peek(blocks, max(1, len(buffer))) if rows.inside_quotes or not buffer else b""
        at_end = rows.inside_quotes and not more
        if not buffer and not more:
            return
        batch, buffer, line = rows.parse(buffer + more, line, at_end)
        yield batch
        if len(buffer) > options.max_document_size:
            raise Unreadable(f"a quote is never closed, or {source.too_large.reason}", line)


def _blocks(source: Input) -> Chunks:
    for block in line_blocks(source.utf8(), source.options.max_document_size):
        if block is None:  # The line may be inside a quoted cell, so what follows it is unknown.
            raise Unreadable(source.too_large.reason)
        yield terminated(block)


def headers(line: bytes, options: ReadOptions) -> list[Header]:
    """The line as a header under each likely delimiter, the one with the most columns first."""
    usual = "\t,;|" if options.kind.format == "tsv" else ",;\t|"
    text = line[:100_000].decode(errors="replace").replace("\r", "")
    found = []
    for delimiter in options.delimiter or usual:
        names = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        spaced = text.count(delimiter) == text.count(delimiter + " ") > 0
        found.append(Header(delimiter, [name.strip() for name in names], spaced))
    return sorted(found, key=lambda header: -len(header.names))


def _find_header(lines: list[bytes], options: ReadOptions) -> tuple[int, Header]:
    if b"\r" in lines[0].rstrip(b"\r"):
        raise Unreadable(BARE_RETURNS)
    found = [(number, header) for number, line in enumerate(lines) for header in headers(line, options)]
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


def _columns(header: Header, name: str) -> list[int]:
    exact = [n for n, found in enumerate(header.names) if found == name]
    return exact or [n for n, found in enumerate(header.names) if found.casefold() == name.strip().casefold()]


class _Rows:
    def __init__(self, header: Header, options: ReadOptions) -> None:
        self.inside_quotes = False
        self._quotes = options.quotes
        self._delimiter = header.delimiter
        self._width = max(n for n, name in enumerate(header.names) if name) + 1
        delimiter = re.escape(header.delimiter.encode())
        ends = rb"(?=[%s\r\n])" % delimiter
        plain = rb"[^%s\n]*+" % delimiter
        cell = rb'(?>%s| ++%s%s|(?!")%s)' % (_QUOTED, _QUOTED, ends, plain) if options.quotes else plain
        self._text = self._column(header, "text_field", options.text_field)
        self._language = None
        if options.language_field:
            self._language = self._column(header, "language_field", options.language_field)
        wanted = (self._text, self._language)
        cells = [rb"(?P<c%d>%s)" % (n, cell) if n in wanted else cell for n in range(self._width)]
        # Spreadsheets add empty cells at the end of a row, and rows that are only delimiters.
        blank = rb"(?:[ %s]*%s[ %s]*)?\r?\n" % (delimiter, delimiter, delimiter)
        row = (delimiter + b" ?+" if header.spaced else delimiter).join(cells) + rb"(?:%s)*+\r?\n" % delimiter
        self._row = re.compile(rb"(?!%s)%s" % (blank, row))
        self._blank = re.compile(rb"%s|[ \t]*\r?\n" % blank)
        self._any_row = re.compile(rb"%s(?:%s%s)*+\r?\n" % (cell, delimiter, cell))
        self._cells = re.compile(rb"(?:%s%s)*+" % (cell, delimiter))
        self._cell = re.compile(rb"%s(?:%s|\r?\n)" % (cell, delimiter))

    @staticmethod
    def _column(header: Header, setting: str, name: str) -> int:
        columns = _columns(header, name)
        if len(columns) > 1:
            raise Unreadable(f"{len(columns)} columns are named {name!r}. Rename all but one")
        if not columns:
            raise Unreadable(missing_field(setting, name, header.names).reason)
        return columns[0]

    def parse(self, buffer: bytes, line: int, at_end: bool) -> tuple[Batch, bytes, int]:
        """Return the whole rows, the start of an unfinished one, and its line."""
        numbers: list[int] = []
        texts: list[Any] = []
        languages: list[Any] = []
        position, self.inside_quotes = 0, False
        while position < len(buffer):
            if rows := self._rows_from(buffer, position):
                ends = list(map(re.Match.end, rows))
                *starts, line = itertools.accumulate(
                    map(buffer.count, itertools.repeat(_LF), [position, *ends], ends), initial=line
                )
                numbers += starts
                texts += self._values(rows, self._text)
                if self._language is not None:
                    languages += [name.decode(errors="replace").strip() for name in self._values(rows, self._language)]
                position = ends[-1]
            elif blank := self._blank.match(buffer, position):
                position, line = blank.end(), line + 1
            else:
                fault, end = self._fault(buffer, position, at_end)
                if fault is None:
                    self.inside_quotes = True
                    break
                numbers.append(line)
                texts.append(fault)
                languages.append(None)
                position, line = end, line + buffer.count(_LF, position, end)
        return Batch(numbers, texts, None if self._language is None else languages), buffer[position:], line

    def _rows_from(self, buffer: bytes, position: int) -> list[re.Match[bytes]]:
        rows, match = [], self._row.match
        while row := match(buffer, position):
            rows.append(row)
            position = row.end()
        return rows

    def _values(self, rows: list[re.Match[bytes]], column: int) -> list[bytes]:
        values, quotes, group = [], self._quotes, self._row.groupindex[f"c{column}"]
        for row in rows:
            cell = row[group]
            if quotes and cell and cell[-1] == _QUOTE and (cell[0] == _QUOTE or re.fullmatch(b" +" + _QUOTED, cell)):
                cell = cell.lstrip(b" ")[1:-1]
                if _QUOTE in cell:  # A search for one byte is many times quicker than one for two.
                    cell = b'"'.join(cell.split(b'""'))
                # Where every line end is CRLF, in the cell as in the row, the file was converted as a whole.
                if _CR in cell and _ends_in_crlf(row) and cell.count(b"\r\n") == cell.count(_LF):
                    cell = cell.replace(b"\r\n", b"\n")
            elif cell and cell[-1] == _CR and _ends_in_crlf(row):
                cell = cell[:-1]
            values.append(cell)
        return values

    def _fault(self, buffer: bytes, position: int, at_end: bool) -> tuple[Bad | None, int]:
        """Why no row starts here, and where the next may. None if a quoted cell goes on in the next block."""
        if row := self._any_row.match(buffer, position):
            cells = len(self._cell.findall(row[0]))
            return Bad(
                f"the row has {cells} cells, but the header has {self._width}. Put quotes around a text that holds "
                f"{self._delimiter!r} or a line end, or set `delimiter`"
            ), row.end()
        before = self._cells.match(buffer, position)
        assert before
        closed = re.compile(_QUOTED).match(buffer, before.end())
        if not closed and not at_end:
            return None, position
        what = "there is text after a closing quote" if closed else "a quote is never closed"
        reason = (
            f'{what}. Write a quote inside a cell as ""; if quotes are plain text in this file, set `quotes: false`'
        )
        return Bad(reason), buffer.index(b"\n", before.end()) + 1


def _ends_in_crlf(row: re.Match[bytes]) -> bool:
    return row.string[row.end() - 2] == _CR
