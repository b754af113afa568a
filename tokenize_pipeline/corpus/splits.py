"""Seeded draws that depend only on a document's text, so new data never moves an old document."""

import numpy as np
import xxhash

from tokenize_pipeline.names import TRAIN


def scramble(hashes: np.ndarray, salt: str) -> np.ndarray:
    """A uint64 for each text hash, independent from one salt to the next (SplitMix64's finalizer)."""
    mixed = hashes[:, 0] ^ np.uint64(xxhash.xxh3_64_intdigest(salt.encode()))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def draw(hashes: np.ndarray, salt: str) -> np.ndarray:
    """A number in [0, 1) for each."""
    return (scramble(hashes, salt) >> np.uint64(11)) / 2.0**53


def split_names(splits: dict[str, float]) -> list[str]:
    # In reverse, so that adding `test` later leaves `validation` as it was.
    return [TRAIN, *sorted(splits, reverse=True)]


def assign_splits(hashes: np.ndarray, splits: dict[str, float]) -> np.ndarray:
    """For each document, a position in `split_names`. A document that two splits draw goes to the first.

    No split makes up for those. It could only take former training documents, whenever another split was added.
    """
    assigned = np.zeros(len(hashes), np.uint16)
    for number, name in enumerate(split_names(splits)[1:], 1):
        assigned[(assigned == 0) & (draw(hashes, f"split {name}") < splits[name])] = number
    return assigned


def is_held_out(hashes: np.ndarray, file_split: str | None, splits: dict[str, float]) -> np.ndarray:
    return np.full(len(hashes), file_split != TRAIN) if file_split else assign_splits(hashes, splits) > 0
