"""Laying each bucket out in rows. Its pieces go to scratch files in sections, each small enough to hold."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tokenize_pipeline.compute.workers import Workers
from tokenize_pipeline.packing.layout import Pieces
from tokenize_pipeline.packing.strategies import lay_out
from tokenize_pipeline.sharding import columns as cols
from tokenize_pipeline.sharding.columns import EXTRAS, SEGMENTS, Columns
from tokenize_pipeline.sharding.job import Job, cost
from tokenize_pipeline.sharding.order import Bucket, framed_lengths
from tokenize_pipeline.store.arrays import offsets, ranges
from tokenize_pipeline.store.counts import RowCounts, totals
from tokenize_pipeline.store.location import Location


class Section(NamedTuple):
    """Consecutive pieces of one bucket."""

    bucket: Location
    pieces: Location | None  # With none, each document is a row.
    first_document: int  # The bucket's.
    rows: int  # Those that start here.
    tokens: int  # Of those rows, with their padding, and with what the next section holds of the last.
    continues: bool = False  # It begins inside a row.
    first_row: int = 0

    def read(self, job: Job, documents: Columns | None = None) -> Columns:
        """The columns of `Pieces`. `documents` is the bucket, if it is at hand."""
        if self.pieces:
            return cols.read(self.pieces)
        lengths = framed_lengths(job, documents or cols.read(self.bucket))
        filled = np.flatnonzero(lengths)
        return {
            "document": filled,
            "start": np.zeros_like(filled),
            "length": lengths[filled],
            "row_length": lengths[filled],
        }

    def row_numbers(self, pieces: Columns) -> np.ndarray:
        return self.first_row + np.cumsum(pieces["row_length"] > 0) - 1


def whole_documents(buckets: list[Bucket]) -> list[Section]:
    firsts = itertools.accumulate((bucket.documents for bucket in buckets), initial=0)
    found = [
        Section(one.place, None, first, one.filled, one.tokens) for one, first in zip(buckets, firsts, strict=False)
    ]
    return _numbered([section for section in found if section.rows])


def packed_rows(workers: Workers, job: Job, buckets: list[Bucket]) -> tuple[list[Section], RowCounts]:
    documents, tokens = (
        offsets(np.array([getattr(one, name) for one in buckets])).tolist() for name in ("documents", "tokens")
    )
    lay = functools.partial(_lay_out_bucket, job, tokens[-1])
    found = workers.all(lay, zip(buckets, documents, tokens, strict=False), cost(documents[-1], tokens[-1]) / 4)
    counts = RowCounts(**totals(RowCounts, [own for _, counted in found for own in counted]))
    return _numbered([section for sections, _ in found for section in sections]), counts


def _numbered(sections: list[Section]) -> list[Section]:
    firsts = itertools.accumulate((section.rows for section in sections), initial=0)
    return [section._replace(first_row=first) for section, first in zip(sections, firsts, strict=False)]


def _lay_out_bucket(job: Job, total: int, task: tuple[Bucket, int, int]) -> tuple[list[Section], list[RowCounts]]:
    bucket, first_document, before = task
    documents, sections, counts = cols.read(bucket.place), [], []
    lengths = framed_lengths(job, documents)
    segment_ends = _segment_ends(job, documents, lengths) if job.packing.strategy == "sentences" else None

    def filled() -> Iterator[Pieces]:
        for pieces in lay_out(lengths, job.packing, segment_ends, before, total - before - bucket.tokens):
            counts.append(pieces.counts)
            if len(pieces.documents):
                yield pieces

    for number, (pieces, following) in enumerate(itertools.pairwise(itertools.chain(filled(), [None]))):
        assert pieces
        columns = {
            "document": pieces.documents,
            "start": pieces.starts,
            "length": pieces.lengths,
            "row_length": pieces.row_lengths,
        }
        columns = {name: values.astype(np.uint32) for name, values in columns.items()}
        columns["ends_document"] = np.diff(pieces.documents, append=following.documents[0] if following else -1) != 0
        place = cols.write(bucket.place.parent / f"{bucket.place.name}-rows-{number}", columns)
        tokens, continues = int(pieces.row_lengths.sum()), not pieces.row_lengths[0]
        sections.append(Section(bucket.place, place, first_document, pieces.counts.rows, tokens, continues))
    return sections, counts


def _segment_ends(job: Job, documents: Columns, lengths: np.ndarray) -> np.ndarray:
    """Where a row may end. BOS belongs to a document's first sentence, and EOS and the suffix to its last."""
    segments = documents[EXTRAS][SEGMENTS].combine_chunks()
    firsts, ends = np.from_dlpack(segments.offsets).astype(np.int64), offsets(np.from_dlpack(segments.values))
    inner = np.maximum(np.diff(firsts) - 1, 0)
    within = ends[ranges(firsts[:-1] + 1, inner)] - np.repeat(ends[firsts[:-1]], inner)
    # A line that gave no tokens must not part the frame from the text.
    real = (within > 0) & (within < np.repeat(documents["length"], inner))
    return (within + np.repeat(offsets(lengths)[:-1] + len(job.frame.before), inner))[real]
