"""A mask: one byte for each document of a part, which is 1 where something is true of it, and then a checksum."""

from collections.abc import Iterable

import numpy as np

from tokenize_pipeline.store.location import Location

_CHECKSUM_BYTES = 32


def write_mask(place: Location, pieces: Iterable[np.ndarray]) -> None:
    with place.create() as sink:
        for piece in pieces:
            sink.write(piece.astype(np.uint8).tobytes())
        sink.write(sink.facts.xxh3_128.encode())


def is_whole_mask(place: Location) -> bool:
    entry = place.stat()
    if entry is None or entry.size < _CHECKSUM_BYTES:
        return False
    end = entry.size - _CHECKSUM_BYTES
    return place.checksum(end).encode() == place.read(end, entry.size)


def read_mask(place: Location, start: int, end: int) -> np.ndarray:
    return np.frombuffer(place.read(start, end), np.bool_)
