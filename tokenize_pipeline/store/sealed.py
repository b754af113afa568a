"""A file of the cache that ends in a checksum of all before it."""

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.keys import checksum
from tokenize_pipeline.store.location import Location

_CHECKSUM_BYTES = 32


def write_sealed(place: Location, content: bytes) -> None:
    place.write(content + checksum(content).encode())


def is_whole(place: Location) -> bool:
    return _content(place) is not None


def read_sealed(place: Location) -> memoryview:
    """Of a file that was found whole earlier in the run."""
    if (content := _content(place)) is None:
        raise PipelineError(f"{place} was changed during the run. Run again to rebuild it.")
    return content


def _content(place: Location) -> memoryview | None:
    try:
        data = memoryview(place.mapped())
    except FileNotFoundError:
        return None
    content = data[:-_CHECKSUM_BYTES]
    return content if checksum(content).encode() == data[-_CHECKSUM_BYTES:] else None
