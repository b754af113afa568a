import itertools
import random
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenize_pipeline.config.models import Packing
from tokenize_pipeline.packing import strategies
from tokenize_pipeline.packing.order import copy_numbers, shuffle_keys, sorting_order
from tokenize_pipeline.packing.shards import shard_bounds
from tokenize_pipeline.packing.strategies import lay_out
from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline.store.counts import RowCounts, totals
from tokenize_pipeline_tests.packing import plain

LENGTHS = st.lists(st.integers(0, 25), max_size=25)
SIZES = st.integers(1, 9)


def numbered(lengths):
    counter = itertools.count()
    return [list(itertools.islice(counter, length)) for length in lengths]


def packed(documents, segment_ends=None, buckets=(), **settings):
    """`buckets` are the places at which the list of documents is cut."""
    rows, counts, lengths = [], [], list(map(len, documents))
    for first, last in itertools.pairwise([0, *sorted(min(place, len(lengths)) for place in buckets), len(lengths)]):
        own = np.array(lengths[first:last], np.int64)
        for pieces in lay_out(own, Packing(**settings), segment_ends, sum(lengths[:first]), sum(lengths[last:])):
            counts.append(pieces.counts)
            for n, start, length, row in zip(
                pieces.documents, pieces.starts, pieces.lengths, pieces.row_lengths, strict=True
            ):
                rows += [[]] * bool(row)
                rows[-1].append(documents[first + n][start : start + length])
    written, total = [token for row in rows for piece in row for token in piece], totals(RowCounts, counts)
    assert all(piece for row in rows for piece in row) and total["rows"] == len(rows)
    assert (len(set(written)) + total["dropped"], len(written) - len(set(written))) == (sum(lengths), total["overlap"])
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
    rows = packed(numbered([5, 2, 3]), strategy=strategy, sequence_length=4)
    assert " ".join("".join("aaaaabbccc"[token] for piece in row for token in piece) for row in rows) == expected


@given(
    LENGTHS,
    SIZES,
    st.integers(1, 9),
    st.sampled_from(["keep", "drop"]),
    st.lists(st.integers(0, 25), max_size=4),
    st.integers(1, 5),
)
def test_concat_and_chunk(lengths, size, stride, remainder, buckets, most_rows):
    documents, stride = numbered(lengths), min(stride, size)

    def kept(rows):
        return [row for row in rows if remainder == "keep" or sum(map(len, row)) == size]

    with mock.patch.object(strategies, "MOST_ROWS", most_rows):
        settings = {"buckets": buckets, "sequence_length": size, "remainder": remainder}
        assert packed(documents, **settings) == kept(plain.concat(documents, size))
        assert packed(documents, strategy="chunk", stride=stride, **settings) == kept(
            plain.chunk(documents, size, stride)
        )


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
    for step in (1, 2, 100):
        sections = [np.array(row_bytes[first : first + step]) // 2 for first in range(0, len(row_bytes), step)]
        found = shard_bounds([(len(one), int(one.sum())) for one in sections], sections.__getitem__, size, 2)
        assert found == [(row, sum(row_bytes[:row]) // 2) for row in bounds]


def test_offsets_do_not_overflow():
    lengths = np.full(3, 2**30, np.int32)
    assert offsets(lengths)[-1] == 3 * 2**30


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1), st.integers(1, 5)), max_size=20))
def test_copies_are_numbered_by_the_whole_hash(rows):
    table = np.array(rows, np.uint64).reshape(-1, 3)
    expected = [sum(other[2] for other in rows[:n] if other[:2] == row[:2]) for n, row in enumerate(rows)]
    assert copy_numbers(table[:, :2], table[:, 2]).tolist() == expected


def test_copies_of_a_text_are_shuffled_apart():
    hashes = np.frombuffer(random.Random(0).randbytes(16 * 900) + b"same text's hash" * 100, np.uint64).reshape(-1, 2)
    places = np.flatnonzero(sorting_order(shuffle_keys(hashes[:, 0], copy_numbers(hashes), 0)) >= 900)
    assert places.min() < 100 and places.max() > 900


@given(st.lists(st.integers(0, 40) | st.integers(0, 2**64 - 1), max_size=30))
def test_keys_are_sorted_by_all_their_bits_and_ties_keep_their_order(keys):
    assert sorting_order(np.array(keys, np.uint64)).tolist() == sorted(range(len(keys)), key=keys.__getitem__)
