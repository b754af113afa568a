"""Cutting rows into shards."""

import numpy as np

from tokenize_pipeline.store.arrays import cut_points, offsets


def shard_bounds(row_bytes: np.ndarray, shard_size: int | str) -> list[int]:
    """The first row of each shard, then the number of rows. A size is a number of rows, or bytes as in "1000B".

    No shard is empty, a row is never cut, and a last shard of under half the size joins the one before it.
    """
    if isinstance(shard_size, int):
        bounds, limit = np.arange(len(row_bytes) + 1), shard_size
    else:
        bounds, limit = offsets(row_bytes), int(shard_size.removesuffix("B"))
    cuts = cut_points(bounds, limit)
    if len(cuts) > 2 and 2 * (bounds[-1] - bounds[cuts[-2]]) < limit:
        del cuts[-2]
    return cuts
