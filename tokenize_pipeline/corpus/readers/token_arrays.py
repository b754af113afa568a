"""Arrays saved by NumPy: documents that are already encoded and framed. Nothing is unpickled."""

import functools
import io
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from tokenize_pipeline.corpus.readers.base import Batch, Input
from tokenize_pipeline.corpus.streams import CHUNK_BYTES, Unreadable, as_file

_LONGEST_HEADER = 10_000  # NumPy's own limit.

Header = tuple[tuple[int, ...], bool, np.dtype]  # The shape, whether it is stored by column, and the type.


def read_npy(source: Input) -> Iterator[Batch]:
    """A flat array is one document. In a table, each row is one."""
    file = as_file(source.chunks()) if source.options.kind.compression else source.file
    shape, by_column, dtype = _read_header(file)
    if dtype.kind not in "iu" or len(shape) not in (1, 2) or min(shape) < 0:
        raise Unreadable(
            f"it holds {dtype} of shape {shape}. Save whole numbers: a flat array for each document, or a row each"
        )
    rows, length = shape if len(shape) == 2 else (1, shape[0])
    row_bytes = length * dtype.itemsize
    # Rows that are stored by column can only be read all at once.
    step = max(1, rows if by_column else CHUNK_BYTES // max(1, row_bytes))
    if (step if by_column else 1) * row_bytes > source.options.max_document_size:
        raise Unreadable(source.too_large.reason)
    if rows > 1 and not length:
        raise Unreadable(f"its {rows:,} rows hold no ids")
    for start in range(0, rows, step):
        count = min(step, rows - start)
        if len(data := file.read(count * row_bytes)) < count * row_bytes:
            raise Unreadable("the array is cut off. Fetch the file again")
        ids = np.frombuffer(data, dtype)
        table: Any = [ids] if count == 1 else ids.reshape((count, length), order="F" if by_column else "C")
        yield Batch(range(start + 1, start + 1 + len(table)), list(table))
    if file.read(1):
        raise Unreadable("there is more after the first array. Save several arrays with numpy.savez")


def _read_header(file: IO[bytes]) -> Header:
    magic = file.read(8)
    length = file.read(2 if magic[6:7] == b"\1" else 4)  # By the version of the format.
    return _parse_header(magic + length + file.read(min(int.from_bytes(length, "little"), _LONGEST_HEADER)))


@functools.lru_cache(maxsize=8192)
def _parse_header(header: bytes) -> Header:
    """Remembered, since NumPy takes longer over a header than reading a short document does."""
    file = io.BytesIO(header)
    try:
        major, _ = np.lib.format.read_magic(file)
        return (np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0)(file)
    except Exception:  # NumPy hands the header to Python's parser, whose errors differ between versions.
        raise Unreadable("it has no NumPy header. Save the ids with numpy.save") from None
