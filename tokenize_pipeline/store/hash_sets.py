"""A set of texts on disk: the first 64 bits of each one's hash, sorted, and then a checksum.

A text of the set is never missed. Another is taken for one of them with a chance of the set's size in 2**64.
"""

import functools
from typing import TYPE_CHECKING

from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sealed import is_whole as is_whole
from tokenize_pipeline.store.sealed import read_sealed, write_sealed

if TYPE_CHECKING:
    import numpy as np


def write_set(place: Location, pieces: "list[np.ndarray]") -> None:
    import numpy as np

    hashes = np.concatenate([np.zeros(0, "<u8"), *pieces])
    hashes.sort()  # `np.unique` would build a hash table, which is many times slower.
    write_sealed(place, hashes[np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)]].tobytes())


def merge_sets(task: tuple[list[Location], Location]) -> None:
    write_set(task[1], [open_set.__wrapped__(place).copy() for place in task[0]])


def contains(place: Location, hashes: "np.ndarray") -> "np.ndarray":
    """For each text hash, whether the set has it."""
    return is_among(hashes[:, 0], open_set(place))


def is_among(values: "np.ndarray", members: "np.ndarray") -> "np.ndarray":
    """`members` is sorted."""
    import numpy as np

    if not len(members):
        return np.zeros(len(values), bool)
    return members[np.minimum(members.searchsorted(values), len(members) - 1)] == values


# A set's name is a hash of what it was made from, so its content never changes.
@functools.lru_cache(maxsize=1)
def open_set(place: Location) -> "np.ndarray":
    import numpy as np

    return np.frombuffer(read_sealed(place), "<u8")
