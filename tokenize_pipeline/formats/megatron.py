"""Megatron's indexed dataset: a .bin of ids and an .idx, with one sequence for each document."""

import struct
from collections.abc import Iterator

import numpy as np

from tokenize_pipeline.formats.base import Block, Format, Shard, flat_reader
from tokenize_pipeline.store.arrays import offsets

# Megatron has no uint32. Ids stay below 2**31, so their bytes are those of int32.
_TYPE_CODES = {2: 8, 4: 4}


def index_bytes(lengths: np.ndarray, width: int) -> bytes:
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, _TYPE_CODES[width], len(lengths), len(lengths) + 1)
    columns = (
        lengths.astype("<i4"),
        (offsets(lengths)[:-1] * width).astype("<i8"),
        np.arange(len(lengths) + 1, dtype="<i8"),
    )
    return header + b"".join(column.tobytes() for column in columns)


def write(shard: Shard, blocks: Iterator[Block]) -> str:
    shard.write_ids(f"{shard.stem}.bin", blocks)
    shard.write(f"{shard.stem}.idx", index_bytes(shard.row_lengths, shard.id_type.itemsize))
    return f"{shard.stem}.bin"


FORMAT = Format("512000000B", write, flat_reader(0))
