"""Cutting rows into shards."""

import bisect
import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from tokenize_pipeline.store.arrays import offsets


def shard_bounds(
    sections: Sequence[tuple[int, int]], row_lengths: Callable[[int], np.ndarray], shard_size: int | str, width: int
) -> list[tuple[int, int]]:
    """The first row and token of each shard, and then the totals. A size is a number of rows, or bytes as in "1000B".

    The rows come in sections, given as their rows and tokens. `row_lengths` is asked only of those where a cut falls.
    No shard is empty, a row is never cut, and a last shard of under half the size joins the one before it.
    """
    rows, tokens = (list(itertools.accumulate((one[n] for one in sections), initial=0)) for n in (0, 1))
    by_rows = isinstance(shard_size, int)
    limit = shard_size if isinstance(shard_size, int) else int(shard_size.removesuffix("B")) / width

    @functools.lru_cache(maxsize=1)
    def bounds_in(section: int) -> np.ndarray:
        return tokens[section] + offsets(row_lengths(section))

    def cut_at(row: int) -> tuple[int, int]:
        if row >= rows[-1]:
            return rows[-1], tokens[-1]
        section = bisect.bisect_right(rows, row) - 1
        return row, int(bounds_in(section)[row - rows[section]])

    def rows_within(token: int) -> int:
        if token >= tokens[-1]:
            return rows[-1]
        section = bisect.bisect_right(tokens, token) - 1
        return rows[section] + int(bounds_in(section).searchsorted(token, "right")) - 1

    cuts = [(0, 0)]
    while (row := cuts[-1][0]) < rows[-1]:
        cuts.append(cut_at(row + int(limit) if by_rows else max(row + 1, rows_within(cuts[-1][1] + int(limit)))))
    if len(cuts) > 2 and 2 * (cuts[-1][not by_rows] - cuts[-2][not by_rows]) < limit:
        del cuts[-2]
    return cuts
