"""What a step returns for each language."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.quantities import first_few
from tokenize_pipeline.steps.causes import Causes

Value = TypeVar("Value")


@dataclass(frozen=True)
class Outcome(Generic[Value]):
    value: Value | None = None  # In a plan, None until the steps before it are built.
    causes: Causes = ()  # Why it is to be built, or was.
    built: bool = False
    bytes_per_second: float | None = None
    error: PipelineError | None = None
    failed_step: str | None = None  # Where the error arose: in this step, or in one before it.

    @property
    def known(self) -> Value:
        assert self.value is not None
        return self.value


Outcomes = dict[str, Outcome[Value]]


def for_each(names: Iterable[str], function: Callable[[str], Outcome[Value]]) -> Outcomes[Value]:
    """An error for one does not stop the others."""
    results = {name: attempt(function, name) for name in names}
    return {
        name: Outcome(error=found) if isinstance(found, PipelineError) else found for name, found in results.items()
    }


def languages_by_text(texts: Mapping[str, object]) -> dict[str, list[str]]:
    languages: dict[str, list[str]] = {}
    for language, text in texts.items():
        languages.setdefault(str(text), []).append(language)
    return languages


def by_language(texts: Mapping[str, object]) -> list[str]:
    """Each distinct text once, after the languages that have it."""
    return [f"{first_few(names)}: {text}" for text, names in languages_by_text(texts).items()]
