"""Deduplication and shuffling, on text hashes alone."""

import numpy as np

from tokenize_pipeline.corpus.splits import scramble

_ODD = np.uint64(0x9E3779B97F4A7C15)  # It spreads a change in the low bits over the high ones.


def copy_numbers(hashes: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    """For each row, how many copies of its text come before it. A row may stand for `counts` copies."""
    order, is_tied = _rough_order(hashes[:, 0] ^ hashes[:, 1] * _ODD)
    numbers = np.zeros(len(hashes), np.uint64)
    if is_tied.any():
        is_suspect = np.append(is_tied, False) | np.append(False, is_tied)
        suspects = order[is_suspect]
        is_first = _starts_text(hashes, suspects)
        if (is_first & np.append(False, is_tied)[is_suspect]).any():  # Two texts are tied, and may be interleaved.
            suspects = suspects[np.lexsort([suspects, hashes[suspects, 1], hashes[suspects, 0]])]
            is_first = _starts_text(hashes, suspects)
        own = np.ones(len(suspects), np.uint64) if counts is None else counts[suspects].astype(np.uint64)
        before = np.cumsum(own) - own
        numbers[suspects] = before - np.maximum.accumulate(before * is_first)
    return numbers


def _starts_text(hashes: np.ndarray, order: np.ndarray) -> np.ndarray:
    return np.append(True, (np.diff(hashes[:, 0][order]) | np.diff(hashes[:, 1][order])) != 0)


def _rough_order(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable order by the keys' high bits, and which neighbours in it share those.

    The positions take the place of the low bits, since sorting numbers is several times as quick as `argsort`.
    """
    low = np.uint64((1 << len(keys).bit_length()) - 1)
    packed = keys & ~low | np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    return (packed & low).view(np.int64), packed[1:] ^ packed[:-1] <= low


def shuffle_keys(halves: np.ndarray, copies: np.ndarray, seed: int) -> np.ndarray:
    """Sorted by these, documents have an order that depends on the texts and the seed, and not on where they were."""
    # Each copy of a text draws its own place, or all of them would end up side by side.
    return scramble((halves + copies)[:, None], f"shuffle {seed}")


def sorting_order(keys: np.ndarray) -> np.ndarray:
    order, is_tied = _rough_order(keys)
    return order[np.argsort(keys[order], kind="stable")] if is_tied.any() else order
