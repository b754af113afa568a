"""Arrays saved by NumPy: documents that are already encoded and framed. Nothing is unpickled."""

import math
import tokenize
from collections.abc import Iterator
from typing import Any

import numpy as np

from tokenize_pipeline.corpus.readers.base import Batch, Input
from tokenize_pipeline.corpus.streams import CHUNK_BYTES, Unreadable, as_file


def read_npy(source: Input) -> Iterator[Batch]:
    """A flat array is one document. In a table, each row is one."""
    file = as_file(source.chunks())
    try:
        major, _ = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, by_column, dtype = read_header(file)
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError):
        raise Unreadable("it has no NumPy header. Save the ids with numpy.save") from None
    if dtype.kind not in "iu" or len(shape) not in (1, 2) or min(shape) < 0:
        raise Unreadable(
            f"it holds {dtype} of shape {shape}. Save whole numbers: a flat array for each document, or a row each"
        )
    rows, length = shape if len(shape) == 2 else (1, shape[0])
    # Rows that are stored by column can only be read all at once.
    step = max(1, rows if by_column else CHUNK_BYTES // max(1, length * dtype.itemsize))
    if (step if by_column else 1) * length * dtype.itemsize > source.options.max_document_size:
        raise Unreadable(source.too_large.reason)
    if rows > 1 and not length:
        raise Unreadable(f"its {rows:,} rows hold no ids")
    for start in range(0, rows, step):
        block = (min(step, rows - start), length)
        data = file.read(math.prod(block) * dtype.itemsize)
        if len(data) < math.prod(block) * dtype.itemsize:
            raise Unreadable("the array is cut off. Fetch the file again")
        table: Any = np.frombuffer(data, dtype).reshape(block, order="F" if by_column else "C")
        yield Batch(range(start + 1, start + 1 + len(table)), list(table))
    if file.read(1):
        raise Unreadable("there is more after the first array. Save several arrays with numpy.savez")
