"""Packed rows in Parquet."""

from collections.abc import Iterator

import numpy as np
import pyarrow.parquet as pq

from tokenize_pipeline.formats.arrow_rows import flat_ids, row_batch, row_schema
from tokenize_pipeline.formats.base import Block, Format, Shard
from tokenize_pipeline.formats.tables import open_parquet
from tokenize_pipeline.store.location import Location


def write(shard: Shard, blocks: Iterator[Block]) -> str:
    name = f"{shard.stem}.parquet"
    with (
        (shard.folder / name).create(durable=True) as sink,
        pq.ParquetWriter(sink, row_schema(shard.id_type), compression="snappy", write_statistics=False) as writer,
    ):
        for block in blocks:
            writer.write_batch(row_batch(block))
    shard.files[name] = sink.facts
    return name


def read(file: Location, id_type: np.dtype, _: Location) -> list[np.ndarray]:
    batches = open_parquet(file).iter_batches(columns=["input_ids"], use_threads=False)
    return [flat_ids(batch, id_type) for batch in batches]


FORMAT = Format("256000000B", write, read)
