"""Random rows to training batches, through a `DataLoader`, against `datasets` and the usual collators."""

import random
import statistics
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.inputs import Inputs
from benchmarks.timing import REPEATS, ours, race
from tokenize_pipeline import TokenDataset

# The row's length, the rows in a batch, and the size of a shard. The last stands for a corpus of many shards.
SHAPES = [(2048, 8, "256MB"), (2048, 64, "256MB"), (256, 32, "256MB"), (2048, 8, "32kB")]
TOKENS = 3_000_000  # In each timed pass.


def loading(inputs: Inputs) -> Iterator[str]:
    import datasets
    import torch
    import transformers
    from torch.utils.data import DataLoader
    from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

    for length, batch_size, shard_size in SHAPES:
        folder = inputs.work / f"rows-{length}-{shard_size}"
        if not folder.exists():
            settings = {"tokenizer": {"load": str(inputs.gpt2)}, "packing": {"sequence_length": length}}
            race(ours(folder, inputs.small, output={"shard_size": shard_size}, **settings), repeats=1)
        data = TokenDataset(folder / "out")
        rows = datasets.concatenate_datasets(
            [datasets.load_from_disk(f"{version}/train/huggingface") for version in data.versions.values()]
        )
        # `default_data_collator` cannot pad, so each language's last row is left out.
        full = [index for own in data.languages.values() for index in own[:-1]]
        order = random.Random(0).choices(full, k=TOKENS // length // batch_size * batch_size)
        trl = DataCollatorForLanguageModeling(data.special_ids["eos_token"])
        entrants = {
            "ours": (data, data.collate),
            "TRL's collator": (rows, trl),
            "TRL's collator, as NumPy": (rows.with_format("numpy"), trl),
            "the ids alone": (rows.with_format("numpy", ["input_ids"]), transformers.default_data_collator),
        }
        loaders = {
            name: DataLoader(source, batch_size, sampler=order, collate_fn=collator)
            for name, (source, collator) in entrants.items()
        }
        for mine, *others in zip(*loaders.values(), strict=True):
            for other in others:
                for name in other.keys() & {"input_ids", "labels", "position_ids", "seq_idx"}:
                    if not torch.equal(mine[name], other[name]):
                        raise SystemExit(f"The batches differ in {name}.")
        seconds = _in_turn(loaders)
        speed = len(order) * length / seconds["ours"] / 1e6
        ratios = "; ".join(f"{name} {took / seconds['ours']:.1f}" for name, took in list(seconds.items())[1:])
        shape = f"{batch_size} rows of {length}, {len(rows.cache_files):,} shards"
        yield f"{shape}: {speed:.0f} million tokens a second. Ratio to `datasets` with {ratios}"
    yield "all batches agree"


def _in_turn(loaders: dict[str, Any]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in loaders}
    for _ in range(REPEATS):
        for name, loader in loaders.items():
            started = time.perf_counter()
            for _ in loader:
                pass
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(own) for name, own in times.items()}
