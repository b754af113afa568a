"""Gives the printed flags to Megatron's blend parser and GPT data set builder. It runs in the trainers' environment.

megatron-core has no command line, so the flags are read here, with the defaults of pretrain_gpt.py.
"""

import argparse
import json
import os
import shlex
import sys
from pathlib import Path

import torch
from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.utils import get_blend_from_list
from megatron.core.tokenizers import MegatronTokenizer

SPLITS = ("train", "valid", "test")
STEPS, BATCH = 600, 1


def parse(lines):
    parser = argparse.ArgumentParser()
    for name in ("per-split-data-args-path", "data-cache-path", "tokenizer-model"):
        parser.add_argument(f"--{name}")
    for name in ("seq-length", "max-position-embeddings", "eval-interval"):
        parser.add_argument(f"--{name}", type=int, required=True)
    for split in SPLITS:
        parser.add_argument(f"--{split}-data-path", nargs="*")
    parser.add_argument("--tokenizer-type", choices=["HuggingFaceTokenizer"])
    parser.add_argument("--eval-iters", type=int, default=100)
    parser.add_argument("--full-validation", action="store_true")
    return parser.parse_args(shlex.split(lines, comments=True))


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    flags = parse(sys.argv[1])
    lists = {split: getattr(flags, f"{split}_data_path") for split in SPLITS}
    if flags.per_split_data_args_path:
        lists = json.loads(Path(flags.per_split_data_args_path).read_text())
    tokenizer = MegatronTokenizer.from_pretrained(flags.tokenizer_model, {"library": "huggingface"})
    config = GPTDatasetConfig(
        random_seed=1,
        sequence_length=flags.seq_length,
        blend_per_split=[get_blend_from_list(lists[split]) for split in SPLITS],
        full_validation=flags.full_validation,
        path_to_cache=flags.data_cache_path,
        tokenizer=tokenizer,
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
    )
    evaluated = flags.eval_iters * BATCH
    sizes = [STEPS * BATCH, None if flags.full_validation else evaluated, evaluated]
    datasets = BlendedMegatronDatasetBuilder(GPTDataset, sizes, lambda: True, config).build()
    found = {
        "vocab_size": tokenizer.vocab_size,
        "eod": tokenizer.eod,
        "validates": flags.full_validation or flags.eval_iters > 0,
        "samples": [data and [data[number]["tokens"].tolist() for number in range(len(data))] for data in datasets],
    }
    print("\n" + json.dumps(found))
