"""Packed rows as Arrow, for the formats huggingface and parquet."""

import numpy as np
import orjson
import pyarrow as pa

from tokenize_pipeline.formats.base import Block
from tokenize_pipeline.store.arrays import lists_to_arrow


def _stored_type(id_type: np.dtype) -> np.dtype:
    # More tools read int32 than uint32.
    return np.dtype("<u2" if id_type.itemsize == 2 else "<i4")


def features(id_type: np.dtype) -> dict[str, object]:
    types = {"input_ids": _stored_type(id_type).name, "seq_lengths": "int32"}
    return {name: {"feature": {"dtype": dtype, "_type": "Value"}, "_type": "List"} for name, dtype in types.items()}


def row_schema(id_type: np.dtype) -> pa.Schema:
    fields = {"input_ids": pa.list_(pa.from_numpy_dtype(_stored_type(id_type))), "seq_lengths": pa.list_(pa.int32())}
    return pa.schema(fields, {"huggingface": orjson.dumps({"info": {"features": features(id_type)}})})


def row_batch(block: Block) -> pa.RecordBatch:
    ids = lists_to_arrow(block.ids.view(_stored_type(block.ids.dtype)), block.row_bounds)
    lengths = lists_to_arrow(block.piece_lengths.astype(np.int32), block.piece_bounds)
    return pa.RecordBatch.from_arrays([ids, lengths], schema=row_schema(block.ids.dtype))


def flat_ids(batch: pa.RecordBatch, id_type: np.dtype) -> np.ndarray:
    return np.from_dlpack(batch["input_ids"].values).view(id_type)


def as_block(batch: pa.RecordBatch, id_type: np.dtype) -> Block:
    """It copies nothing."""
    rows, lengths = batch["input_ids"], batch["seq_lengths"]
    row_bounds, piece_lengths, piece_bounds = map(np.from_dlpack, (rows.offsets, lengths.values, lengths.offsets))
    return Block(flat_ids(batch, id_type), row_bounds, piece_lengths, piece_bounds)
