"""Packed rows in Parquet."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tokenize_pipeline.formats.base import Block, Format, Shard
from tokenize_pipeline.formats.hf_trainers import trainer_lines, trl_lines
from tokenize_pipeline.formats.instructions import Instructions
from tokenize_pipeline.formats.published import PublishedData
from tokenize_pipeline.store.location import Location

if TYPE_CHECKING:
    import numpy as np

NAME = "parquet"


def write(shard: Shard, blocks: Iterator[Block]) -> str:
    import pyarrow.parquet as pq

    from tokenize_pipeline.formats.arrow_rows import row_batch, row_schema

    name = f"{shard.stem}.parquet"
    with (
        shard.create(name) as sink,
        pq.ParquetWriter(
            sink, row_schema(shard.id_type, shard.has_labels), compression="snappy", write_statistics=False
        ) as writer,
    ):
        for block in blocks:
            writer.write_batch(row_batch(block))
    return name


def read(file: Location, id_type: np.dtype, _: Location) -> list[np.ndarray]:
    from tokenize_pipeline.formats.arrow_rows import flat_ids
    from tokenize_pipeline.formats.tables import open_parquet

    batches = open_parquet(file).iter_batches(columns=["input_ids"], use_threads=False)
    return [flat_ids(batch, id_type) for batch in batches]


def read_labels(file: Location) -> list[np.ndarray]:
    from tokenize_pipeline.formats.arrow_rows import flat_labels
    from tokenize_pipeline.formats.tables import open_parquet

    return list(map(flat_labels, open_parquet(file).iter_batches(columns=["labels"], use_threads=False)))


def instructions(data: PublishedData) -> list[Instructions]:
    if re.search(r"\$[\w{]", data.root):
        reason = "it takes the $ in the path for an environment variable, so change `output.path`"
        return [Instructions("datasets", NAME, why_not=[reason])]
    splits = {"rows": data.folders(NAME), "validation": data.validation_folders(NAME)}
    patterns = {name: [f"{glob.escape(one.path)}/*.parquet" for one in folders] for name, folders in splits.items()}
    opening = [f"{name} = datasets.Dataset.from_parquet({files!r})" for name, files in patterns.items() if files]
    return [trainer_lines(data, NAME, opening), trl_lines(data, NAME, opening)]


FORMAT = Format(
    NAME, 256_000_000, write, read, instructions, read_labels=read_labels, holds_rows=True, hub_files="shard_*.parquet"
)
