"""Deduplication and shuffling, on text hashes alone."""

import numpy as np

from tokenize_pipeline.corpus.splits import scramble


def copy_numbers(hashes: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    """For each row, how many copies of its text come before it. A row may stand for `counts` copies."""
    halves = np.ascontiguousarray(hashes[:, 0])
    ordered = np.sort(halves)
    numbers = np.zeros(len(hashes), np.uint64)
    if (same := ordered[1:] == ordered[:-1]).any():
        suspects = np.argsort(halves)[np.append(same, False) | np.append(False, same)]
        suspects = suspects[np.lexsort([suspects, hashes[suspects, 1], halves[suspects]])]
        own = np.ones(len(suspects), np.uint64) if counts is None else counts[suspects].astype(np.uint64)
        before = np.cumsum(own) - own
        is_first = np.append(True, (np.diff(halves[suspects]) | np.diff(hashes[suspects, 1])) != 0)
        numbers[suspects] = before - np.maximum.accumulate(before * is_first)
    return numbers


def shuffle_keys(halves: np.ndarray, copies: np.ndarray, seed: int) -> np.ndarray:
    """Sorted by these, documents have an order that depends on the texts and the seed, and not on where they were."""
    # Each copy of a text draws its own place, or all of them would end up side by side.
    return scramble((halves + copies)[:, None], f"shuffle {seed}")


def sorting_order(keys: np.ndarray) -> np.ndarray:
    order = np.argsort(keys)
    ordered = keys[order]
    # The quick sort orders a tie differently from one processor to the next.
    return np.argsort(keys, kind="stable") if (ordered[1:] == ordered[:-1]).any() else order
