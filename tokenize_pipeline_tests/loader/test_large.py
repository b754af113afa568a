"""The paths that a large data set takes, at small sizes."""

import numpy as np
import psutil
import pytest

from tokenize_pipeline import MixtureSampler, PipelineError, TokenDataset
from tokenize_pipeline.commands.show import decode_rows
from tokenize_pipeline.formats import tables
from tokenize_pipeline.loader import epochs, split, windows
from tokenize_pipeline_tests.lab import prose
from tokenize_pipeline_tests.packing import plain

KEYS = np.random.SeedSequence(0).generate_state(6, np.uint64)


@pytest.mark.parametrize("size", [1, 2, 255, 256, 257, 100_003])
def test_the_computed_permutation_is_one(size):
    assert np.array_equal(np.sort(epochs.permute(np.arange(size), size, KEYS)), np.arange(size))


def test_it_spreads_neighbours_evenly():
    found = epochs.permute(np.arange(100_000), 10**10, KEYS)
    pairs = np.bincount(found[:-1] // 10**9 * 10 + found[1:] // 10**9, minlength=100)
    assert 870 < pairs.min() <= pairs.max() < 1130  # Four standard deviations.


def test_a_computed_order_covers_each_epoch_and_refuses_a_state_of_a_drawn_one(lab, monkeypatch):
    for number, language in enumerate(("en", "ru")):
        lab.write(f"raw/{language}/a.jsonl", prose(150, number))
    lab.set(packing={"sequence_length": 2}).build()
    data = TokenDataset(lab.root / "out")
    drawn = MixtureSampler(data).state_dict()
    monkeypatch.setattr(epochs, "MOST_DRAWN_ROWS", 0)
    sampler = MixtureSampler(data)
    first, second = list(sampler), list(sampler)
    assert sorted(first) == sorted(second) == list(range(len(data))) and first != second and len(data) > 5000
    assert MixtureSampler(data, rank=1, world_size=2).step_indices(300, 8, epoch=1) == second[4801:4816:2]
    with pytest.raises(PipelineError, match="another"):
        sampler.load_state_dict(drawn)


@pytest.mark.parametrize("has_index", [True, False])
def test_windows_across_blocks_of_documents(lab, monkeypatch, has_index):
    monkeypatch.setattr(windows, "BLOCK_DOCUMENTS", 3)
    monkeypatch.setattr(split, "_CHUNK_DOCUMENTS", 7)
    if not has_index:
        monkeypatch.setattr("tokenize_pipeline.publishing.manifest.BatchFiles.index", None)
    lab.write("raw/en/a.jsonl", prose(40, words=12))
    lab.build()
    assert (lab.current() / "train/index").exists() == has_index
    expected = [row[0] for row in plain.chunk(lab.documents(), 16, 5)]
    for remainder in ("keep", "drop"):
        data = TokenDataset(lab.root / "out", sequence_length=16, stride=5, remainder=remainder)
        assert [item["input_ids"].tolist() for item in data] == [
            r for r in expected if remainder == "keep" or len(r) == 16
        ]


@pytest.mark.parametrize("format", ["huggingface", "parquet"])
def test_show_across_row_groups(lab, monkeypatch, format):
    monkeypatch.setattr(tables, "_GROUP_ROWS", 3)
    lab.write("raw/en/a.jsonl", prose(40, words=4))
    lab.set(packing={"sequence_length": 40, "strategy": "best_fit", "remainder": "pad"}).build()
    rows, documents = (
        lab.rows(),
        {n + 1: [*lab.tokenizer().encode(text).ids, 2] for n, text in enumerate(prose(40, words=4))},
    )
    lab.set(output={"formats": [format]}).build()
    for row, ids in zip(decode_rows(lab.published, "en", "train", 0, 99), rows, strict=True):
        assert [token for piece in row.pieces for token in piece.ids] + [1] * row.padding == ids
        assert all(piece.ids == documents[piece.record][piece.start :][: len(piece.ids)] for piece in row.pieces)


@pytest.mark.parametrize("format", ["huggingface", "megatron"])
def test_open_shards_hold_no_file_descriptors(lab, format):
    lab.write("raw/en/a.jsonl", prose(40))
    lab.set(packing={"sequence_length": 64}, output={"formats": [format], "shard_size": 1}).build()
    data, before = TokenDataset(lab.root / "out"), psutil.Process().num_fds()
    items = list(data)
    assert len(items) > 20 and psutil.Process().num_fds() <= before
