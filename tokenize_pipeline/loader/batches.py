"""Items to a training batch."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats.base import IGNORED_LABEL
from tokenize_pipeline.store.arrays import offsets, ranges


def collate(
    items: Sequence[dict[str, Any]],
    pad_id: int = 0,
    return_tensors: Literal["pt", "np"] = "pt",
    *,
    separate_documents: bool = True,
) -> dict[str, Any]:
    """The arguments of a `transformers` model, padded to the longest item. `labels` are not shifted.

    They are an item's own `labels` if it has any, and otherwise its ids.

    No document attends to another or predicts its first token, unless `separate_documents` is off.
    Padding is known from `seq_lengths` and never from the ids, so an EOS that doubles as padding is still learned.
    """
    if any("seq_lengths" not in item for item in items):
        raise PipelineError("An item lacks `seq_lengths`. With the Trainer, set `remove_unused_columns=False`.")
    lengths = [np.asarray(item["seq_lengths"], np.int64) for item in items]
    filled = np.array([row.sum() for row in lengths])
    ids = np.full((len(items), max(len(item["input_ids"]) for item in items)), pad_id, np.int64)
    for row, item, count in zip(ids, items, filled, strict=True):
        row[:count] = item["input_ids"][:count]
    places = np.tile(np.arange(ids.shape[1]), (len(ids), 1))
    is_text = places < filled[:, None]
    batch: dict[str, Any] = {"input_ids": ids, "labels": np.where(is_text, ids, IGNORED_LABEL)}
    for row, item, count in zip(batch["labels"], items, filled, strict=True):
        if "labels" in item:
            row[:count] = item["labels"][:count]
    if separate_documents:
        batch |= _boundaries(lengths, ids.shape[1])
        batch["labels"][batch["position_ids"] == 0] = IGNORED_LABEL
    else:
        batch |= {"attention_mask": is_text.astype(np.int64), "position_ids": places}
    if return_tensors == "np":
        return batch
    import torch

    return {name: torch.from_numpy(value) if isinstance(value, np.ndarray) else value for name, value in batch.items()}


def _boundaries(rows: list[np.ndarray], width: int) -> dict[str, Any]:
    """Where the documents start, in the form that each kind of attention reads. A row's padding counts as one more."""
    lengths = np.concatenate([np.append(row, width - row.sum()) for row in rows])
    lengths = lengths[lengths > 0]
    bounds, longest = offsets(lengths).astype(np.int32), int(lengths.max())
    return {
        # sdpa and eager attention split a row where the positions restart, but only with no mask and no cache.
        "position_ids": ranges(0, lengths).reshape(-1, width),
        "use_cache": False,
        # Flash attention reads the batch as one long row.
        "cu_seq_lens_q": bounds,
        "cu_seq_lens_k": bounds,
        "max_length_q": longest,
        "max_length_k": longest,
        # For the convolutions of hybrid models.
        "seq_idx": np.repeat(np.arange(len(lengths), dtype=np.int32), lengths).reshape(-1, width),
    }
