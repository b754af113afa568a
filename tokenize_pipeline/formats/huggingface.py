"""A folder for `datasets.load_from_disk`, written without importing `datasets`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import orjson

from tokenize_pipeline.formats.base import AllShards, Block, Format, Shard
from tokenize_pipeline.formats.hf_trainers import trl_lines
from tokenize_pipeline.formats.instructions import Instructions
from tokenize_pipeline.formats.published import PublishedData
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location

if TYPE_CHECKING:
    import numpy as np

NAME = "huggingface"


def stem(number: int, count: int | None) -> str:
    return f"data-{number:05d}" + (f"-of-{count:05d}" if count else "")


def write(shard: Shard, blocks: Iterator[Block]) -> str:
    import pyarrow as pa

    from tokenize_pipeline.formats.arrow_rows import row_batch, row_schema

    name = f"{stem(shard.number, shard.count)}.arrow"
    with (
        shard.create(name) as sink,
        pa.ipc.new_stream(sink, row_schema(shard.id_type, shard.has_labels)) as writer,
    ):
        for block in blocks:
            writer.write_batch(row_batch(block))
    return name


def finish(shards: AllShards) -> dict[str, bytes]:
    from tokenize_pipeline.formats.arrow_rows import features

    state: dict[str, object] = {
        "_data_files": [{"filename": name} for name in shards.files],
        # `datasets` keys its own caches by this, so it must change when the content does.
        "_fingerprint": hash_value(shards.files)[:16],
        "_format_columns": None,
        "_format_kwargs": {},
        "_format_type": None,
        "_output_all_columns": False,
        "_split": None,
    }
    info = {"features": features(shards.id_type, shards.has_labels)}
    return {"state.json": orjson.dumps(state), "dataset_info.json": orjson.dumps(info)}


def read(file: Location, id_type: np.dtype, _: Location) -> list[np.ndarray]:
    return [block.ids for block in read_rows(file, id_type)]


def read_rows(file: Location, id_type: np.dtype) -> list[Block]:
    import pyarrow as pa

    from tokenize_pipeline.formats.arrow_rows import as_block

    return [as_block(batch, id_type) for batch in pa.ipc.open_stream(pa.py_buffer(file.mapped()))]


def read_labels(file: Location) -> list[np.ndarray]:
    import pyarrow as pa

    from tokenize_pipeline.formats.arrow_rows import flat_labels

    return list(map(flat_labels, pa.ipc.open_stream(pa.py_buffer(file.mapped()))))


def instructions(data: PublishedData) -> list[Instructions]:
    opening = []
    for variable, folders in {"rows": data.folders(NAME), "validation": data.validation_folders(NAME)}.items():
        if paths := [folder.path for folder in folders]:
            opening.append(f"{variable} = datasets.concatenate_datasets(list(map(datasets.load_from_disk, {paths!r})))")
    return [trl_lines(data, NAME, opening)]


FORMAT = Format(
    NAME,
    256_000_000,
    write,
    read,
    instructions,
    finish,
    read_rows,
    read_labels,
    stem=stem,
    holds_rows=True,
    is_mapped=True,
)
