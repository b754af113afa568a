"""Plain text by file, line, paragraph or separator, and lm_dataformat's two layouts of its own.

CRLF is read as LF. Nothing else ends a line: not a form feed, U+2028, or a lone CR in a file that has an LF.
"""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from tokenize_pipeline.corpus.readers.base import Batch, Input
from tokenize_pipeline.corpus.streams import CHUNK_BYTES, Unreadable, as_file, line_blocks, peek, terminated

_CR = ord("\r")  # A search for a number is quicker than one for bytes.
_BLANK_LINES = re.compile(rb"(\n(?:[ \t]*\n)+)")


def read_text(source: Input) -> Iterator[Batch]:
    if source.options.separator:
        return _separated(source, source.options.separator.encode())
    return {"file": _whole, "line": _lines, "paragraph": _paragraphs}[source.options.documents](source)


def unix_line_ends(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n") if _CR in text else text


def starts_like_json(head: bytes) -> bool:
    return bool(re.match(rb'\s*(\[\s*)?\{\s*"', head))


def _whole(source: Input) -> Iterator[Batch]:
    chunks, size = [], 0
    for chunk in source.utf8(by_line=False):
        chunks.append(chunk)
        size += len(chunk)
        if size > source.options.max_document_size:
            yield Batch([1], [source.too_large])
            return
    yield Batch([1], [unix_line_ends(b"".join(chunks))])


def _lines(source: Input) -> Iterator[Batch]:
    for numbers, lines, *_ in source.numbered_lines(source.utf8()):
        if isinstance(lines[0], bytes):
            lines = [line.removesuffix(b"\n").removesuffix(b"\r") for line in lines]
        yield Batch(numbers, lines)


def _paragraphs(source: Input) -> Iterator[Batch]:
    return _between(source, _BLANK_LINES, b"\n")


def _separated(source: Input, separator: bytes) -> Iterator[Batch]:
    """The line ends before and after a document are no part of it, and white space alone is none."""
    gap = re.compile(rb"(\n(?:[ \t]*%s[ \t]*\n)+)" % re.escape(separator))
    for numbers, texts, *_ in _between(source, gap, separator):
        stripped = [text.strip() and text.strip(b"\n") if isinstance(text, bytes) else text for text in texts]
        yield Batch(list(itertools.compress(numbers, stripped)), list(filter(None, stripped)))


def _between(source: Input, gap: re.Pattern[bytes], last_line: bytes) -> Iterator[Batch]:
    """`pending` is the unfinished document, which starts on line `start`; `line` is the next line to read."""
    limit = source.options.max_document_size
    pending: list[bytes] = []
    size, start, line = 0, 1, 1
    for block in itertools.chain(line_blocks(source.utf8(), limit), [last_line]):
        # With the line feed before it, a gap at the start of a block is found too.
        first, *rest = gap.split(b"\n" + unix_line_ends(terminated(block))) if block else [b"\n\n"]
        numbers: list[int] = []
        texts: list[Any] = []
        start = start if size else line
        grown = size + (len(first) if block else limit + 3)
        if size <= limit + 2 < grown:
            numbers, texts = [start], [source.too_large]
        size, pending = grown, [*pending, first[1:]] if grown <= limit + 2 else []
        line += first.count(b"\n") - 1
        if rest:
            if text := b"".join(pending).removesuffix(b"\n"):
                numbers.append(start)
                texts.append(text)
            starts = list(itertools.accumulate((piece.count(b"\n") for piece in rest), initial=line))
            numbers += starts[1:-2:2]
            texts += rest[1:-1:2]
            pending, size, start, line = [rest[-1]], len(rest[-1]), starts[-2], starts[-1]
        yield Batch(numbers, texts)


def read_raw_lines(source: Input) -> Iterator[Batch]:
    """A bare .gz, as lm_dataformat reads it: each line, with its line feed."""
    chunks = source.utf8()
    head = peek(chunks, 4096)
    if starts_like_json(head):
        raise Unreadable("it holds JSON, but its name does not say so. Set `format: jsonl`")
    return source.numbered_lines(itertools.chain([head], chunks))


def read_length_prefixed(source: Input) -> Iterator[Batch]:
    """lm_dataformat's .dat.zst: 16 digits of length, then that many bytes."""
    file = as_file(source.chunks())
    texts: list[Any] = []
    done, size = 0, 0
    while digits := file.read(16):
        if len(digits) < 16 or not digits.isdigit():
            raise Unreadable(f"record {done + len(texts) + 1} does not start with 16 digits of length. Write it again")
        if (length := int(digits)) > source.options.max_document_size:
            raise Unreadable(f"record {done + len(texts) + 1}: {source.too_large.reason}")
        texts.append(file.read(length))
        if len(texts[-1]) < length:
            raise Unreadable(f"record {done + len(texts)} is cut off. Fetch the file again")
        size += length + 16
        if size > CHUNK_BYTES:
            yield Batch(range(done + 1, done + 1 + len(texts)), texts)
            texts, done, size = [], done + len(texts), 0
    yield Batch(range(done + 1, done + 1 + len(texts)), texts)
