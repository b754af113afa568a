"""Items to a training batch."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.arrays import ranges

IGNORED_LABEL = -100


def collate(
    items: Sequence[dict[str, Any]], pad_id: int = 0, return_tensors: Literal["pt", "np"] = "pt"
) -> dict[str, Any]:
    """Pad to the longest item. `labels` are not shifted, as `transformers` models expect.

    Padding is known from `seq_lengths` and never from the ids, so an EOS that doubles as padding is still learned.
    """
    if any("seq_lengths" not in item for item in items):
        raise PipelineError("An item lacks `seq_lengths`. With the Trainer, set `remove_unused_columns=False`.")
    shape = len(items), max(len(item["input_ids"]) for item in items)
    ids, mask, positions = np.full(shape, pad_id, np.int64), np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    for row, item in enumerate(items):
        counted = ranges(0, np.asarray(item["seq_lengths"], np.int64))
        ids[row, : len(counted)] = item["input_ids"][: len(counted)]
        mask[row, : len(counted)] = 1
        positions[row, : len(counted)] = counted
    batch = {
        "input_ids": ids,
        "labels": np.where(mask, ids, IGNORED_LABEL),
        "attention_mask": mask,
        "position_ids": positions,
    }
    if return_tensors == "np":
        return batch
    import torch

    return {name: torch.from_numpy(values) for name, values in batch.items()}
