"""One module for each output format. Everything is little-endian."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tokenize_pipeline.formats.base import Format


def get_format(name: str) -> "Format":
    """Imported on demand, so that a stream format does not pay for Arrow."""
    return importlib.import_module(f"{__name__}.{name}").FORMAT
