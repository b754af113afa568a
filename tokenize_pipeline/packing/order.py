"""Deduplication and shuffling, on text hashes alone."""

import numpy as np

from tokenize_pipeline.corpus.splits import scramble


def copy_numbers(hashes: np.ndarray, later: np.ndarray | None = None) -> np.ndarray:
    """0 for the first document with each text, 1 for the second, and so on. Those marked `later` count last."""
    halves = np.ascontiguousarray(hashes[:, 0])
    order = np.argsort(halves)
    ordered = halves[order]
    same = ordered[1:] == ordered[:-1]
    numbers = np.zeros(len(hashes), np.uint32)
    if same.any():
        suspects = np.sort(order[np.append(same, False) | np.append(False, same)])
        keys = [] if later is None else [later[suspects]]
        suspects = suspects[np.lexsort([*keys, hashes[suspects, 1], halves[suspects]])]
        positions = np.arange(len(suspects))
        is_first = np.append(True, (np.diff(halves[suspects]) | np.diff(hashes[suspects, 1])) != 0)
        numbers[suspects] = positions - np.maximum.accumulate(positions * is_first)
    return numbers


def shuffled(hashes: np.ndarray, seed: int) -> np.ndarray:
    """An order that depends on the texts and the seed, and not on where the documents were."""
    # Each copy of a text draws its own place, or all of them would end up side by side.
    keys = scramble(hashes[:, :1] + copy_numbers(hashes)[:, None], f"shuffle {seed}")
    order = np.argsort(keys)
    ordered = keys[order]
    # The quick sort orders a tie differently from one processor to the next.
    return np.argsort(keys, kind="stable") if (ordered[1:] == ordered[:-1]).any() else order
