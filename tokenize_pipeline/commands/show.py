"""`show`: published rows as text, with the file and record that each piece came from."""

from collections.abc import Iterator
from dataclasses import dataclass

from tokenizers import Tokenizer

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats import get_formats
from tokenize_pipeline.formats.tables import DOCUMENTS, read_rows
from tokenize_pipeline.loader.split import PublishedSplit
from tokenize_pipeline.publishing.snapshots import DataSet


@dataclass(frozen=True)
class Piece:
    file: str
    record: int
    start: int
    document_length: int
    ids: list[int]
    text: str


@dataclass(frozen=True)
class Row:
    number: int
    of: int
    pieces: list[Piece]
    padding: int


def decode_rows(published: DataSet, language: str, split: str, first: int, count: int) -> Iterator[Row]:
    manifest, version = published.required_manifest(language), published.folder(language)
    if split not in manifest.splits:
        raise PipelineError(f"{version} has no split {split!r}. It has {', '.join(manifest.splits)}.")
    format = get_formats(manifest.formats)[0].name
    source = PublishedSplit(version, manifest, split, format)
    if first >= source.row_count:
        raise PipelineError(f"There is no row {first}: {split} of {language} has {source.row_count}, from 0.")
    tokenizer, layout = Tokenizer.from_buffer((version / "tokenizer/tokenizer.json").read()), source.layout
    for number in range(first, min(first + count, source.row_count)):
        ids, lengths = source.row(number)
        own = slice(*layout.rows[number : number + 2])
        origins = read_rows(version / split / DOCUMENTS, layout.documents[own].tolist())
        pieces, rest = [], ids.tolist()
        for origin, start, length in zip(origins, layout.starts[own].tolist(), lengths.tolist(), strict=True):
            mine, rest = rest[:length], rest[length:]
            text = tokenizer.decode(mine, skip_special_tokens=False)
            pieces.append(Piece(origin["file"], origin["record"], start, origin["length"], mine, text))
        yield Row(number, source.row_count, pieces, len(rest))
