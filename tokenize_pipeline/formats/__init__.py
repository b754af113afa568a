"""One module for each output format, with its writer, its reader, its traits and its trainers' lines.

Everything is little-endian. A run with nothing to do reads the traits and lines, so the modules import NumPy, Arrow
and `tokenizers` only inside the functions that write or read.
"""

import importlib
from collections.abc import Iterable
from typing import Literal, get_args

from tokenize_pipeline.formats.base import Format

# Row formats come first, and the loader prefers an earlier format to a later one.
OutputFormat = Literal["huggingface", "parquet", "fairseq", "megatron", "nanotron", "llmc", "raw"]
FORMAT_NAMES: tuple[str, ...] = get_args(OutputFormat)


def get_format(name: str) -> Format:
    return importlib.import_module(f"{__name__}.{name}").FORMAT


def get_formats(names: Iterable[str] = FORMAT_NAMES) -> list[Format]:
    """In the order of `FORMAT_NAMES`."""
    return [get_format(name) for name in sorted(names, key=FORMAT_NAMES.index)]
