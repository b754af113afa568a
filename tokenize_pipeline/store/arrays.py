"""Small NumPy and Arrow steps that several layers need."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa


def offsets(lengths: np.ndarray) -> np.ndarray:
    """Where each run starts, and then the total. Always int64, whatever the lengths are."""
    result = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=result[1:])
    return result


def group_sums(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """group_sums([1, 2, 3], [2, 0, 1]) is [3, 0, 3]."""
    return np.diff(offsets(values)[offsets(counts)])


def ranges(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """ranges([10, 20], [2, 3]) is [10, 11, 20, 21, 22]."""
    bounds = offsets(lengths)
    result = np.repeat(starts - bounds[:-1], lengths)
    result += np.arange(bounds[-1])
    return result


def distinct(values: np.ndarray) -> np.ndarray:
    """As `np.unique`, which hashes, and so takes several times as long."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def cut_points(bounds: np.ndarray, limit: int) -> list[int]:
    """Cut runs, given by their offsets, into groups of at most `limit`. A longer run is a group alone."""
    cuts = [0]
    while cuts[-1] < len(bounds) - 1:
        fitting = int(np.searchsorted(bounds, bounds[cuts[-1]] + limit, "right")) - 1
        cuts.append(max(fitting, cuts[-1] + 1))
    return cuts


# pyarrow's own converters import pandas, which costs each worker a fifth of a second.
def to_arrow(values: np.ndarray) -> "pa.Array":
    import pyarrow as pa

    values = np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def lists_to_arrow(values: np.ndarray, bounds: np.ndarray) -> "pa.Array":
    import pyarrow as pa

    return pa.ListArray.from_arrays(to_arrow(bounds.astype(np.int32)), to_arrow(values))


def strings_to_arrow(texts: list[bytes]) -> "pa.Array":
    import pyarrow as pa

    bounds = offsets(np.fromiter(map(len, texts), np.int64, len(texts)))
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(b"".join(texts))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)
