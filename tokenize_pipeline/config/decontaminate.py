"""Which held-out text to search the training text for, and what to do with a match."""

from typing import Annotated, Literal

from pydantic import Field

from tokenize_pipeline.config.sources import Label
from tokenize_pipeline.config.types import AsList, Count, Section


class Decontaminate(Section):
    against: Annotated[tuple[Label, ...], AsList] = ()  # Splits or sources. By default, all files held out whole.
    words: Annotated[Count, Field(le=200)] = 13
    common: Count = 10
    action: Literal["drop", "report"] = "drop"
