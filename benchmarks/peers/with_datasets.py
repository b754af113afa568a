"""with_datasets.py CORPUS TOKENIZER OUT: `map` to encode, `map` to join and cut rows of 2,048, then save."""

import itertools
import json
import sys
from pathlib import Path

import datasets
from transformers import PreTrainedTokenizerFast

corpus, tokenizer_file, out = sys.argv[1:]
tokenizer = PreTrainedTokenizerFast(tokenizer_file=tokenizer_file, eos_token="<|endoftext|>")


def records():
    """`load_dataset("json")` refuses a record of more than about a megabyte."""
    for file in sorted(Path(corpus).glob("*/*.jsonl")):
        with file.open("rb") as lines:
            yield from map(json.loads, lines)


def encode(batch):
    return {"input_ids": [[*ids, tokenizer.eos_token_id] for ids in tokenizer(batch["text"]).input_ids]}


def group(batch):
    ids = list(itertools.chain.from_iterable(batch["input_ids"]))
    return {"input_ids": [ids[start : start + 2048] for start in range(0, len(ids), 2048)]}


if __name__ == "__main__":
    texts = datasets.Dataset.from_generator(records, cache_dir=f"{out}/cache")
    encoded = texts.map(encode, batched=True, num_proc=2, remove_columns=texts.column_names)
    encoded.map(group, batched=True, num_proc=2).save_to_disk(f"{out}/rows")
