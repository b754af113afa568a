"""Token strings for fairseq-preprocess, a row on each line, and a dict.txt that gives them the tokenizer's ids."""

from collections.abc import Iterator

import numpy as np
from tokenizers import Tokenizer

from tokenize_pipeline.formats.base import Block, Format, Shard
from tokenize_pipeline.store.arrays import strings_to_arrow, to_arrow
from tokenize_pipeline.store.location import Location

IMPLICIT_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]
_STEP = 1 << 20


def why_unfit(ids: dict[str, int]) -> str | None:
    """Why fairseq would give these tokens other ids."""
    tokens = sorted(ids, key=ids.__getitem__)
    if tokens[:4] != IMPLICIT_TOKENS:
        return f"its first four tokens are {' '.join(tokens[:4])}, and fairseq's are {' '.join(IMPLICIT_TOKENS)}"
    if max(ids.values()) != len(ids) - 1:
        return "its ids have gaps"
    spaced = next((token for token in tokens if token.split() != [token]), None)
    return None if spaced is None else f"its token {spaced!r} holds whitespace, where fairseq would cut it"


def _ids(tokenizer: Location) -> dict[str, int]:
    ids = Tokenizer.from_buffer((tokenizer / "tokenizer.json").read()).get_vocab()
    return dict(sorted(ids.items(), key=lambda item: item[1]))


def write(shard: Shard, blocks: Iterator[Block]) -> str:
    tokens = list(_ids(shard.tokenizer))
    # Each token in three spellings: inside a row, ending a row, and ending a document.
    spellings = strings_to_arrow([(token + end).encode() for end in (" ", "\n", "\n\n") for token in tokens])
    shard.token_counts = np.zeros(len(tokens), np.int64)
    name = f"{shard.stem}.txt"
    with (shard.folder / name).create(durable=True) as sink:
        for block in blocks:
            choices = block.ids.astype(np.int32)
            rows = slice(block.first_row, block.first_row + len(block.row_bounds) - 1)
            ends = 1 if shard.ends_document is None else 1 + shard.ends_document[rows]
            choices[block.row_bounds[1:] - 1] += len(tokens) * ends
            for start in range(0, len(choices), _STEP):
                shard.token_counts += np.bincount(block.ids[start : start + _STEP], minlength=len(tokens))
                sink.write(spellings.take(to_arrow(choices[start : start + _STEP])).buffers()[2])
    shard.files[name] = sink.facts
    return name


def finish(shards: list[Shard]) -> dict[str, bytes]:
    counts = np.sum([shard.token_counts for shard in shards], axis=0).tolist()  # type: ignore[arg-type]
    lines = [f"{token} {count}\n" for token, count in zip(_ids(shards[0].tokenizer), counts, strict=True)]
    return {"dict.txt": "".join(lines[len(IMPLICIT_TOKENS) :]).encode()}


def read(file: Location, id_type: np.dtype, tokenizer: Location) -> list[np.ndarray]:
    ids = {token.encode(): number for token, number in _ids(tokenizer).items()}
    with file.open() as lines:
        return [np.fromiter((ids[token] for line in lines for token in line.split()), id_type)]


FORMAT = Format("128000000B", write, read, finish)
