"""The files that say where each token came from, and what was rejected. Each streams through its input."""

import contextlib
from collections.abc import Sequence

import numpy as np
import orjson

from tokenize_pipeline.formats.tables import TableWriter, names_column
from tokenize_pipeline.sharding import columns as cols
from tokenize_pipeline.sharding.columns import EXTRAS
from tokenize_pipeline.sharding.job import InputFile, Job
from tokenize_pipeline.sharding.kept_fields import kept_columns
from tokenize_pipeline.sharding.order import Bucket, framed_lengths
from tokenize_pipeline.sharding.rows import Section
from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.parts import StoredPart, read_rejected
from tokenize_pipeline.store.sink import FileFacts, Sink


def write_documents(
    job: Job, buckets: list[Bucket], folder: Location, name: str, index: str | None
) -> dict[str, FileFacts]:
    """The table and, if it is named, the index: where each document that has a token starts, and then the end."""
    files, tokens = job.catalog.files, 0
    names = {"file": [file.name for file in files]}
    if job.catalog.is_mixture:
        names = {"source": [file.source for file in files], "language": [file.language for file in files]} | names
    with contextlib.ExitStack() as stack:
        table = stack.enter_context(TableWriter(folder / name))
        bounds = stack.enter_context((folder / index).create(durable=True)) if index else None
        for bucket in buckets:
            documents = cols.read(bucket.place)
            lengths = framed_lengths(job, documents)
            labels = {label: names_column(documents["file"], values) for label, values in names.items()}
            kept = kept_columns(documents[EXTRAS]) if EXTRAS in documents else {}
            table.write({**labels, "record": documents["record"], "length": lengths, **kept})
            if bounds:
                bounds.write((tokens + offsets(lengths[lengths > 0])[:-1]).astype("<i8").data)
            tokens += bucket.tokens
        if bounds:
            bounds.write(tokens.to_bytes(8, "little"))
    return {name: table.facts} | ({index: bounds.facts} if index and bounds else {})


def write_pieces(
    job: Job, sections: list[Section], folder: Location, name: str, first_row: int, first_document: int
) -> dict[str, FileFacts]:
    with TableWriter(folder / name) as table:
        table.write(dict.fromkeys(("row", "document", "start", "length"), np.zeros(0, np.int64)))
        for section in sections:
            pieces = {column: values.astype(np.int64) for column, values in section.read(job).items()}
            rows, documents = first_row + section.row_numbers(pieces), pieces["document"] + section.first_document
            table.write(
                {
                    "row": rows,
                    "document": first_document + documents,
                    "start": pieces["start"],
                    "length": pieces["length"],
                }
            )
    return {name: table.facts}


def write_rejected(task: tuple[Sequence[tuple[StoredPart, InputFile, int]], Location]) -> FileFacts:
    """Given each part that has any, with its file and the lines before it."""
    parts, target = task
    with target.create(durable=True) as sink:
        for part, file, lines in parts:
            _copy_rejected(part, file, lines, sink)
    return sink.facts


def _copy_rejected(part: StoredPart, file: InputFile, lines: int, sink: Sink) -> None:
    for some in read_rejected(part):
        found = ({"file": file.name, file.unit: lines + record, "reason": reason} for record, reason in some)
        sink.write(b"".join(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in found))
