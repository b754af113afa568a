"""What must hold of a step's result. A step refuses one that fails, and Dagster shows the same checks."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from tokenize_pipeline.errors import PipelineError

Checked = TypeVar("Checked")
Check = Callable[[Checked], str | None]  # Returns what is wrong. Its docstring says what it checks.


class CheckFailed(PipelineError):
    def __init__(self, check: str, problem: str) -> None:
        super().__init__(
            f"The check {check} failed: {problem}. Nothing was published. "
            "Run with `--force tokenized_documents`; if it fails again, report it as a bug."
        )
        self.check, self.problem = check, problem


def enforce(checks: Sequence[Check[Checked]], result: Checked) -> None:
    for check in checks:
        if problem := check(result):
            raise CheckFailed(check.__name__, problem)
