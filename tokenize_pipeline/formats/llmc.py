"""The .bin files of llm.c and modded-nanogpt: a header of 256 int32, then the ids."""

from collections.abc import Iterator

import numpy as np

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats.base import Block, Format, Shard, flat_reader

_MAGIC_AND_VERSION = {2: (20240520, 1), 4: (20240801, 7)}


def write(shard: Shard, blocks: Iterator[Block]) -> str:
    tokens = int(shard.row_lengths.sum())
    if tokens >= 2**31:
        raise PipelineError(f"An llmc shard cannot count {tokens:,} tokens in its header. Lower `output.shard_size`.")
    header = np.zeros(256, "<i4")
    header[:3] = *_MAGIC_AND_VERSION[shard.id_type.itemsize], tokens
    shard.write_ids(f"{shard.stem}.bin", blocks, header.tobytes())
    return f"{shard.stem}.bin"


FORMAT = Format("200000000B", write, flat_reader(1024))
