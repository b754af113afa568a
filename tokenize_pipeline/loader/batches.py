"""Items to a training batch."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.formats.base import IGNORED_LABEL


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
        raise PipelineError(
            "An item has no `seq_lengths`, which `collate` needs. "
            "With the Trainer, set `remove_unused_columns=False`, so that it keeps them."
        )
    width = max(len(item["input_ids"]) for item in items)
    ids = np.empty((len(items), width), np.int64)
    lengths, filled = [], []  # A row's padding counts as one more document.
    for number, item in enumerate(items):
        own = item["seq_lengths"]
        own = own if isinstance(own, list) else np.asarray(own).tolist()
        filled.append(count := sum(own))
        lengths += [*own, width - count]
        ids[number, :count] = item["input_ids"][:count]
    labels = ids.copy()
    for number, (item, count) in enumerate(zip(items, filled, strict=True)):
        if "labels" in item:
            labels[number, :count] = item["labels"][:count]
        if count < width:
            ids[number, count:], labels[number, count:] = pad_id, IGNORED_LABEL
    batch: dict[str, Any] = {"input_ids": ids, "labels": labels}
    if separate_documents:
        batch |= _boundaries([length for length in lengths if length], width)
        labels.reshape(-1)[batch["cu_seq_lens_q"][:-1]] = IGNORED_LABEL
    else:
        places = np.tile(np.arange(width), (len(items), 1))
        batch |= {"attention_mask": (places < np.array(filled)[:, None]).astype(np.int64), "position_ids": places}
    if return_tensors == "np":
        return batch
    import torch

    return {name: torch.from_numpy(value) if isinstance(value, np.ndarray) else value for name, value in batch.items()}


def _boundaries(lengths: list[int], width: int) -> dict[str, Any]:
    """Where the documents start, in the form that each kind of attention reads."""
    bounds, longest = np.array([0, *itertools.accumulate(lengths)], np.int32), max(lengths)
    places = np.arange(longest)
    return {
        # sdpa and eager attention split a row where the positions restart, but only with no mask and no cache.
        "position_ids": np.concatenate([places[:length] for length in lengths]).reshape(-1, width),
        "use_cache": False,
        # Flash attention reads the batch as one long row.
        "cu_seq_lens_q": bounds,
        "cu_seq_lens_k": bounds,
        "max_length_q": longest,
        "max_length_k": longest,
        # For the convolutions of hybrid models.
        "seq_idx": np.arange(len(lengths), dtype=np.int32).repeat(lengths).reshape(-1, width),
    }
