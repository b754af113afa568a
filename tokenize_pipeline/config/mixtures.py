"""Mixtures: how many tokens to take from which sources."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from tokenize_pipeline.config.sources import Label
from tokenize_pipeline.config.types import AsList, Name, Positive, Section, Text

_UNITS = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9, "G": 10**9, "T": 10**12}


def _token_count(value: object) -> object:
    found = re.fullmatch(r"(\d+(?:\.\d+(?=[ ekKMBGT]))?(?:e\+?\d{1,2})?) ?([kKMBGT]?)", str(value))
    count = Decimal(found[1]) * _UNITS[found[2]] if found else None
    if count is None or count % 1:
        raise ValueError("Write a whole number of tokens, or a number with k, M, B or T, such as 20B or 1.5T.")
    return int(count)


Tokens = Annotated[int, Field(gt=0, lt=2**62), BeforeValidator(_token_count)]
MOST_EPOCHS = 10_000
Epochs = Annotated[Positive, Field(le=MOST_EPOCHS)]


class Component(Section):
    source: Label
    weight: Positive = 1.0
    languages: Annotated[tuple[Name, ...], Field(min_length=1), AsList] | None = None
    temperature: Positive = 1.0
    where: Text | None = None
    max_epochs: Epochs | None = None


class Mixture(Section):
    components: Annotated[tuple[Component, ...], Field(min_length=1), AsList]
    tokens: Tokens | None = None
    max_epochs: Epochs = 1.0
    shortfall: Literal["fail", "redistribute"] = "fail"
    after: Name | None = None

    @property
    def labels(self) -> list[str]:
        """What each component is called: its source, with its position where that is not enough."""
        sources = [component.source for component in self.components]
        return [name if sources.count(name) == 1 else f"{name} (components[{n}])" for n, name in enumerate(sources)]


def chain_to(mixtures: Mapping[str, Mixture], name: str) -> list[str]:
    """The mixtures that one comes after, the earliest first, and then itself."""
    chain = [name]
    while (earlier := mixtures[chain[0]].after) is not None:
        if earlier not in mixtures or earlier in chain:
            problem = (
                "leads back to itself. Remove one `after` of that circle."
                if earlier in chain
                else f"names no mixture. The mixtures are {', '.join(mixtures)}."
            )
            raise ValueError(f"`mixtures.{chain[0]}.after` {problem}")
        chain.insert(0, earlier)
    return chain


def check_mixtures(mixtures: Mapping[str, Mixture], sources: Sequence[str]) -> None:
    for name, mixture in mixtures.items():
        chain_to(mixtures, name)
        for number, component in enumerate(mixture.components):
            if component.source not in sources:
                raise ValueError(
                    f"`mixtures.{name}.components[{number}].source` is {component.source!r}, but the sources are "
                    f"{', '.join(sources)}. Use one of these, or give the source that `name`."
                )
