import itertools
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenize_pipeline.config.models import Packing
from tokenize_pipeline.formats.megatron import index_bytes
from tokenize_pipeline.packing.order import copy_numbers, shuffled
from tokenize_pipeline.packing.shards import shard_bounds
from tokenize_pipeline.packing.strategies import pack
from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline_tests.packing import plain

LENGTHS = st.lists(st.integers(0, 25), max_size=25)
SIZES = st.integers(1, 9)


def numbered(lengths):
    counter = itertools.count()
    return [list(itertools.islice(counter, length)) for length in lengths]


def packed(documents, segment_ends=None, **settings):
    layout = pack(np.array(list(map(len, documents)), np.int64), Packing(**settings), segment_ends)
    pieces = [documents[d][s : s + n] for d, s, n in zip(layout.documents, layout.starts, layout.lengths, strict=True)]
    rows = [pieces[first:last] for first, last in itertools.pairwise(layout.rows)]
    written = [token for piece in pieces for token in piece]
    assert all(rows) and all(pieces)
    assert (len(set(written)) + layout.dropped, len(written) - len(set(written))) == (
        sum(map(len, documents)),
        layout.overlap,
    )
    return rows


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("concat", "aaaa abbc cc"),
        ("chunk", "aaaa a bb ccc"),
        ("best_fit", "aaaa bb ccca"),
        ("documents", "aaaaa bb ccc"),
    ],
)
def test_the_worked_example(strategy, expected):
    layout = pack(np.array([5, 2, 3]), Packing(strategy=strategy, sequence_length=4))
    pieces = ["abc"[document] * length for document, length in zip(layout.documents, layout.lengths, strict=True)]
    assert " ".join("".join(pieces[first:last]) for first, last in itertools.pairwise(layout.rows)) == expected


@given(LENGTHS, SIZES, st.integers(1, 9), st.sampled_from(["keep", "drop"]))
def test_concat_and_chunk(lengths, size, stride, remainder):
    documents, stride = numbered(lengths), min(stride, size)

    def kept(rows):
        return [row for row in rows if remainder == "keep" or sum(map(len, row)) == size]

    assert packed(documents, sequence_length=size, remainder=remainder) == kept(plain.concat(documents, size))
    windows = packed(documents, strategy="chunk", sequence_length=size, stride=stride, remainder=remainder)
    assert windows == kept(plain.chunk(documents, size, stride))


@given(LENGTHS, SIZES)
def test_best_fit(lengths, size):
    documents = numbered(lengths)
    rows = packed(documents, strategy="best_fit", sequence_length=size)
    assert sorted(sum(map(len, row)) for row in rows) == plain.best_fit_fills(documents, size)
    assert sorted(piece for row in rows for piece in row) == [
        piece for ids in documents for piece in plain.cut(ids, size)
    ]


@given(st.lists(st.lists(st.integers(0, 12), max_size=6), max_size=6), SIZES)
def test_sentences(shape, size):
    lines = iter(numbered(length for document in shape for length in document))
    documents = [[next(lines) for _ in document] for document in shape]
    ends = offsets(np.array([length for document in shape for length in document], np.int64))
    flat = [[token for line in document for token in line] for document in documents]
    assert packed(flat, ends, strategy="sentences", sequence_length=size) == plain.sentences(documents, size)


@pytest.mark.parametrize(
    ("row_bytes", "size", "bounds"),
    [
        ([40], "16B", [0, 1]),
        ([2] * 3, 1, [0, 1, 2, 3]),
        ([2] * 9, 4, [0, 4, 9]),
        ([2] * 10, 4, [0, 4, 8, 10]),
        ([6, 6, 30, 6, 2], "12B", [0, 2, 3, 5]),
        ([], 4, [0]),
    ],
)
def test_no_shard_is_empty_and_a_short_last_one_joins(row_bytes, size, bounds):
    assert shard_bounds(np.array(row_bytes, np.int64), size) == bounds


def test_offsets_do_not_overflow():
    lengths = np.full(3, 2**30, np.int32)
    assert offsets(lengths)[-1] == 3 * 2**30
    assert np.frombuffer(index_bytes(lengths, 4), "<i8", 3, 34 + 12).tolist() == [0, 2**32, 2**33]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1), st.booleans()), max_size=20))
def test_copies_are_numbered_by_the_whole_hash(rows):
    hashes, later = (
        np.array([row[:2] for row in rows], np.uint64).reshape(-1, 2),
        np.array([row[2] for row in rows], bool),
    )
    expected = [
        sum(other[:2] == row[:2] and (other[2], m) < (row[2], n) for m, other in enumerate(rows))
        for n, row in enumerate(rows)
    ]
    assert copy_numbers(hashes, later).tolist() == expected


def test_copies_of_a_text_are_shuffled_apart():
    hashes = np.frombuffer(random.Random(0).randbytes(16 * 900) + b"same text's hash" * 100, np.uint64).reshape(-1, 2)
    places = np.flatnonzero(shuffled(hashes, 0) >= 900)
    assert places.min() < 100 and places.max() > 900
    assert sorted(shuffled(hashes, 0)) == list(range(1000))
