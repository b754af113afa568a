"""What `show` prints."""

from tokenize_pipeline.cli.terminal import say
from tokenize_pipeline.commands.show import TRAINED_MARKS, Piece, decode_chosen, decode_rows
from tokenize_pipeline.publishing.snapshots import DataSet
from tokenize_pipeline.quantities import counted, first_few

_ROWS_OF_A_DOCUMENT = 3


def print_rows(published: DataSet, language: str, split: str, first: int, count: int, ids: bool) -> None:
    for row in decode_rows(published, language, split, first, count):
        say(f"=== {language}, {split}, row {row.number} of {row.of:,}")
        for piece in row.pieces:
            _print_piece(f"{piece.file}, record {piece.record}", piece, ids)
        if row.padding:
            say(f"--- {counted(row.padding, 'token')} of padding")


def print_found(published: DataSet, languages: list[str], split: str, where: str, count: int, ids: bool) -> None:
    """Sources keep different fields, so a missing one is an error only if every language lacks it."""
    from tokenize_pipeline.commands.find import NotKept, find_documents

    lacking = []
    for language in languages:
        try:
            documents, total = find_documents(published, language, split, where, count)
        except NotKept as error:
            lacking.append(error)
            continue
        more = f". The first {len(documents):,} follow, and `--count` shows more" * (total > len(documents))
        say(f"{language}, {split}: {counted(total, 'document')} found{more}.")
        for found in documents:
            origin = ", ".join(f"{name} {str(value)[:200]}" for name, value in found.origin.items())
            rows = first_few(list(map(str, found.rows)), 20) or "none"
            say(f"=== {origin}\nin row{'s' * (len(found.rows) != 1)} {rows}")
            for row in decode_chosen(published, language, split, found.rows[:_ROWS_OF_A_DOCUMENT]):
                for piece in row.pieces:
                    if piece.document == found.number:
                        _print_piece(f"row {row.number}", piece, ids)
    if len(lacking) == len(languages):
        raise lacking[0]
    for problem in lacking:
        say(str(problem))


def _print_piece(place: str, piece: Piece, ids: bool) -> None:
    span = f"tokens {piece.start:,} to {piece.start + len(piece.ids):,} of {piece.document_length:,}"
    if piece.labels:
        trained = sum(label >= 0 for label in piece.labels)
        span += f", {trained:,} trained, between {' and '.join(TRAINED_MARKS)}"
    say(f"--- {place}, {span}\n{piece.text}")
    if ids:
        say(f"{piece.ids}\nlabels: {piece.labels}" if piece.labels else str(piece.ids))
