"""Prints what a trainer's own reader finds. It runs in the trainers' environment."""

import glob
import json
import sys

import numpy as np


def megatron(out, folder, width):
    from megatron.core.datasets.indexed_dataset import IndexedDataset
    from megatron.core.datasets.utils import get_blend_from_list

    with open(f"{out}/megatron_blend.json") as file:
        blend = json.load(file)
    (prefixes, weights), no_test = get_blend_from_list(blend["train"]), get_blend_from_list(blend["test"])
    assert abs(sum(weights) - 1) < 1e-6 and no_test is None
    shards = [IndexedDataset(prefix) for prefix in prefixes]
    assert all(list(shard.document_indices) == list(range(len(shard) + 1)) for shard in shards)
    return [shard[n].tolist() for shard in shards for n in range(len(shard))]


def nanotron(out, folder, width):
    from datatrove.utils.dataset import DatatroveFolderDataset

    windows = DatatroveFolderDataset(folder, 15, token_size=width, return_positions=True)
    return [[windows[n][name].tolist() for name in ("input_ids", "positions")] for n in range(len(windows))]


def raw(out, folder, width):
    from olmo_core.data import NumpyFSLDatasetConfig, TokenizerConfig
    from olmo_core.data.utils import iter_document_indices

    tokenizer = TokenizerConfig(vocab_size=10, eos_token_id=2, pad_token_id=1)
    options = {"paths": [f"{folder}/*.npy"], "expand_glob": True, "dtype": f"uint{8 * width}"}
    windows = NumpyFSLDatasetConfig(
        sequence_length=16, tokenizer=tokenizer, work_dir=f"{out}/../work", **options
    ).build()
    windows.prepare()
    documents = []
    for path in sorted(glob.glob(f"{folder}/*.npy")):
        ids = np.fromfile(path, f"<u{width}")
        spans = list(iter_document_indices(path, use_array_if_local=False))
        assert spans == list(iter_document_indices(path, eos_token_id=2, dtype=ids.dtype.type))
        documents += [ids[start:end].tolist() for start, end in spans]
    return {"documents": documents, "windows": [windows[n]["input_ids"].tolist() for n in range(len(windows))]}


if __name__ == "__main__":
    format, out, width = sys.argv[1:]
    print("\n" + json.dumps(globals()[format](out, f"{out}/en/current/train/{format}", int(width))))
