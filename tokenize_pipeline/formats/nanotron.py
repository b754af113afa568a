"""The .ds files of datatrove and nanotron."""

from collections.abc import Iterator

from tokenize_pipeline.formats.base import Block, Format, Shard, flat_reader
from tokenize_pipeline.store.arrays import offsets


def write(shard: Shard, blocks: Iterator[Block]) -> str:
    name = f"{shard.stem}.ds"
    shard.write_ids(name, blocks)
    ends = offsets(shard.row_lengths)[1:]
    shard.write(f"{name}.index", ends.astype("<u8").tobytes())
    # nanotron loads the tokenizer by this name, and refuses folders that spell it differently.
    shard.write(
        f"{name}.metadata", f"{shard.tokenizer}|{shard.id_type.itemsize}\n{ends[-1]}\n{_rounded(ends[-1])}".encode()
    )
    return name


def _rounded(tokens: int) -> str:
    power = (len(str(tokens)) - 1) // 3
    return f"{tokens / 1000**power:.3g} {('', 'k', 'M', 'G', 'T')[power]}T"


FORMAT = Format("512000000B", write, flat_reader(0))
