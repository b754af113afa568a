"""A folder for `datasets.load_from_disk`, written without importing `datasets`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import orjson

from tokenize_pipeline.formats.base import Block, Format, Shard
from tokenize_pipeline.formats.hf_trainers import trl_lines
from tokenize_pipeline.formats.instructions import Instructions
from tokenize_pipeline.formats.published import PublishedData
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location

if TYPE_CHECKING:
    import numpy as np

NAME = "huggingface"


def write(shard: Shard, blocks: Iterator[Block]) -> str:
    import pyarrow as pa

    from tokenize_pipeline.formats.arrow_rows import row_batch, row_schema

    name = f"data-{shard.number:05d}-of-{shard.count:05d}.arrow"
    with (
        (shard.folder / name).create(durable=True) as sink,
        pa.ipc.new_stream(sink, row_schema(shard.id_type)) as writer,
    ):
        for block in blocks:
            writer.write_batch(row_batch(block))
    shard.files[name] = sink.facts
    return name


def finish(shards: list[Shard]) -> dict[str, bytes]:
    from tokenize_pipeline.formats.arrow_rows import features

    files = {name: facts for shard in shards for name, facts in shard.files.items()}
    state: dict[str, object] = {
        "_data_files": [{"filename": name} for name in files],
        # `datasets` keys its own caches by this, so it must change when the content does.
        "_fingerprint": hash_value(files)[:16],
        "_format_columns": None,
        "_format_kwargs": {},
        "_format_type": None,
        "_output_all_columns": False,
        "_split": None,
    }
    info = {"features": features(shards[0].id_type)}
    return {"state.json": orjson.dumps(state), "dataset_info.json": orjson.dumps(info)}


def read(file: Location, id_type: np.dtype, _: Location) -> list[np.ndarray]:
    import pyarrow as pa

    from tokenize_pipeline.formats.arrow_rows import flat_ids

    return [flat_ids(batch, id_type) for batch in pa.ipc.open_stream(pa.py_buffer(file.mapped()))]


def instructions(data: PublishedData) -> list[Instructions]:
    opening = []
    for variable, folders in {"rows": data.folders(NAME), "validation": data.validation_folders(NAME)}.items():
        if paths := [folder.path for folder in folders]:
            opening.append(f"{variable} = datasets.concatenate_datasets(list(map(datasets.load_from_disk, {paths!r})))")
    return [trl_lines(data, NAME, opening)]


FORMAT = Format(NAME, 256_000_000, write, read, instructions, finish, holds_rows=True, is_mapped=True)
