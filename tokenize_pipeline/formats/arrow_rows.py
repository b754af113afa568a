"""Packed rows as Arrow, for the formats huggingface and parquet."""

import numpy as np
import orjson
import pyarrow as pa

from tokenize_pipeline.formats.base import IGNORED_LABEL, Block
from tokenize_pipeline.store.arrays import lists_to_arrow


def _stored_type(id_type: np.dtype) -> np.dtype:
    # More tools read int32 than uint32.
    return np.dtype("<u2" if id_type.itemsize == 2 else "<i4")


def _types(id_type: np.dtype, has_labels: bool) -> dict[str, str]:
    return {"input_ids": _stored_type(id_type).name, "seq_lengths": "int32"} | (
        {"labels": "int32"} if has_labels else {}
    )


def features(id_type: np.dtype, has_labels: bool) -> dict[str, object]:
    types = _types(id_type, has_labels)
    return {name: {"feature": {"dtype": dtype, "_type": "Value"}, "_type": "List"} for name, dtype in types.items()}


def row_schema(id_type: np.dtype, has_labels: bool) -> pa.Schema:
    fields = {name: pa.list_(pa.type_for_alias(kind)) for name, kind in _types(id_type, has_labels).items()}
    return pa.schema(fields, {"huggingface": orjson.dumps({"info": {"features": features(id_type, has_labels)}})})


def row_batch(block: Block) -> pa.RecordBatch:
    ids = lists_to_arrow(block.ids.view(_stored_type(block.ids.dtype)), block.row_bounds)
    lengths = lists_to_arrow(block.piece_lengths.astype(np.int32), block.piece_bounds)
    columns = [ids, lengths]
    if block.trained is not None:
        labels = block.ids.astype(np.int32)
        np.copyto(labels, IGNORED_LABEL, where=~block.trained)
        columns.append(lists_to_arrow(labels, block.row_bounds))
    return pa.RecordBatch.from_arrays(columns, schema=row_schema(block.ids.dtype, block.trained is not None))


def flat_labels(batch: pa.RecordBatch) -> np.ndarray:
    return np.from_dlpack(batch["labels"].values)


def flat_ids(batch: pa.RecordBatch, id_type: np.dtype) -> np.ndarray:
    return np.from_dlpack(batch["input_ids"].values).view(id_type)


def as_block(batch: pa.RecordBatch, id_type: np.dtype) -> Block:
    """It copies nothing."""
    rows, lengths = batch["input_ids"], batch["seq_lengths"]
    row_bounds, piece_lengths, piece_bounds = map(np.from_dlpack, (rows.offsets, lengths.values, lengths.offsets))
    return Block(flat_ids(batch, id_type), row_bounds, piece_lengths, piece_bounds)
