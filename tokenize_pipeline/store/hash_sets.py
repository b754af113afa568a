"""A set of texts on disk: the first 64 bits of each one's hash, sorted, and then a checksum.

A text of the set is never missed. Another is taken for one of them with a chance of the set's size in 2**64.
"""

import functools
from typing import TYPE_CHECKING

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.keys import checksum
from tokenize_pipeline.store.location import Location

if TYPE_CHECKING:
    import numpy as np

_CHECKSUM_BYTES = 32


def is_whole(place: Location) -> bool:
    return _content(place) is not None


def write_set(place: Location, pieces: "list[np.ndarray]") -> None:
    import numpy as np

    content = np.unique(np.concatenate([np.zeros(0, "<u8"), *pieces])).tobytes()
    place.write(content + checksum(content).encode())


def merge_sets(task: tuple[list[Location], Location]) -> None:
    write_set(task[1], [_open.__wrapped__(place).copy() for place in task[0]])


def contains(place: Location, hashes: "np.ndarray") -> "np.ndarray":
    """For each text hash, whether the set has it."""
    import numpy as np

    members, halves = _open(place), hashes[:, 0]
    if not len(members):
        return np.zeros(len(halves), bool)
    return members[np.minimum(members.searchsorted(halves), len(members) - 1)] == halves


# A set's name is a hash of what it was made from, so its content never changes.
@functools.lru_cache(maxsize=1)
def _open(place: Location) -> "np.ndarray":
    import numpy as np

    if (content := _content(place)) is None:
        raise PipelineError(f"{place} was changed during the run. Run again to rebuild it.")
    return np.frombuffer(content, "<u8")


def _content(place: Location) -> memoryview | None:
    try:
        data = memoryview(place.mapped())
    except FileNotFoundError:
        return None
    content = data[:-_CHECKSUM_BYTES]
    return content if checksum(content).encode() == data[-_CHECKSUM_BYTES:] else None
