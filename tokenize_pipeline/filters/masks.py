"""A mask: a sealed file with one byte for each document of a part, which is 1 where something is true of it."""

from collections.abc import Iterable

import numpy as np

from tokenize_pipeline.store.location import Location
from tokenize_pipeline.store.sealed import write_sealed


def write_mask(place: Location, pieces: Iterable[np.ndarray]) -> None:
    write_sealed(place, b"".join(map(np.ndarray.tobytes, pieces)))


def read_mask(place: Location, start: int, end: int) -> np.ndarray:
    return np.frombuffer(place.read(start, end), np.bool_)
