"""`show`: published rows as text, with the file and record that each piece came from."""

import bisect
import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats import get_format, get_formats
from tokenize_pipeline.formats.base import IGNORED_LABEL
from tokenize_pipeline.formats.tables import number_chunks
from tokenize_pipeline.loader.split import PublishedSplit
from tokenize_pipeline.publishing.snapshots import DataSet
from tokenize_pipeline.store.location import Location

TRAINED_MARKS = ("⟦", "⟧")


@dataclass(frozen=True)
class Piece:
    file: str
    record: int
    start: int
    document_length: int
    ids: list[int]
    text: str
    labels: list[int] | None
    document: int  # Its row in documents.parquet.


@dataclass(frozen=True)
class Row:
    number: int
    of: int
    pieces: list[Piece]
    padding: int


def open_batches(published: DataSet, language: str, split: str) -> list[PublishedSplit]:
    manifest, version = published.required_manifest(language), published.folder(language)
    if split not in manifest.splits:
        raise PipelineError(f"{version} has no split {split!r}. It has {', '.join(manifest.splits)}.")
    format = get_formats(manifest.formats)[0].name
    return [PublishedSplit(version, manifest, split, format, batch) for batch in manifest.batches_of(split).values()]


def decode_rows(published: DataSet, language: str, split: str, first: int, count: int) -> Iterator[Row]:
    rows = sum(batch.row_count for batch in open_batches(published, language, split))
    if first >= rows:
        raise PipelineError(
            f"There is no row {first}. The split {split} of {language} has {rows:,} rows, which are numbered from 0."
        )
    return decode_chosen(published, language, split, range(first, min(first + count, rows)))


def decode_chosen(published: DataSet, language: str, split: str, numbers: Iterable[int]) -> Iterator[Row]:
    batches = open_batches(published, language, split)
    manifest, tokenizer = batches[0].manifest, _tokenizer(batches[0].version)
    firsts = list(itertools.accumulate((batch.row_count for batch in batches), initial=0))
    for number in numbers:
        position = bisect.bisect_right(firsts, number) - 1
        source, own = batches[position], number - firsts[position]
        listed, pieces = source.pieces(own), []
        at, ids = _ids(source, own, sum(length for _, _, length in listed))
        rest, labels = ids.tolist(), source.labels(at, ids).tolist() if manifest.has_labels else []
        for place, start, length in listed:
            origin, mine, rest = source.document(place), rest[:length], rest[length:]
            own_labels, labels = labels[:length] or None, labels[length:]
            text = _marked(tokenizer, mine, own_labels) if own_labels else tokenizer.decode(mine, False)
            known = origin["file"], origin["record"], start, origin["length"]
            pieces.append(Piece(*known, mine, text, own_labels, source.batch.first_document + place))
        yield Row(number, firsts[-1], pieces, len(rest))


@functools.lru_cache(maxsize=1)
def _tokenizer(version: Location) -> Tokenizer:
    return Tokenizer.from_buffer((version / "tokenizer/tokenizer.json").read())


def _marked(tokenizer: Tokenizer, ids: list[int], labels: list[int]) -> str:
    """The text, with what is trained between `TRAINED_MARKS`."""
    text, end = "", 0
    for is_trained, run in itertools.groupby(labels, lambda label: label != IGNORED_LABEL):
        start, end = end, end + len(list(run))
        # Decoded after the token before it, since a decoder may drop the space that starts a text.
        before = ids[max(0, start - 1) : start]
        piece = tokenizer.decode(before + ids[start:end], False).removeprefix(tokenizer.decode(before, False))
        text += piece.join(TRAINED_MARKS) if is_trained else piece
    return text


def _ids(source: PublishedSplit, row: int, filled: int) -> tuple[int, np.ndarray]:
    """Where the row starts, and its ids."""
    if get_format(source.format).is_mapped:
        return source.start_of(row), source.row(row)[0]
    # The format does not say where its rows start, so the lengths of those before are added up.
    packing, start, last = source.manifest.packing, 0, (-1, 0)
    least = packing["sequence_length"] if packing["remainder"] == "pad" else 0
    for rows, lengths in number_chunks(source.version / source.split / source.batch.names.pieces, "row", "length"):
        rows, lengths = np.append(last[0], rows - source.batch.first_row), np.append(last[1], lengths)
        sums = np.bincount(rows - rows[0], lengths).astype(np.int64)
        numbers, last = np.arange(rows[0], rows[-1]), (rows[-1], sums[-1])  # The last row may go on in the next chunk.
        start += int(np.maximum(sums[:-1], least)[(numbers >= 0) & (numbers < row)].sum())
        if rows[-1] >= row:
            break
    return start, source.ids(start, start + max(filled, least))
