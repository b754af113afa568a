"""The error that users see."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class PipelineError(Exception):
    """A fault that the user can mend. The message names the place and the remedy."""


class BadData(PipelineError):
    """The same files and settings would fail in the same way, so the schedule does not try again."""


def explain(error: OSError) -> PipelineError:
    """Word an operating system's error, such as a full disk, for the user."""
    place = f"{error.filename}: " if error.filename else ""
    return PipelineError(
        f"{place}{error.strerror or error}. Fix that and run again. The work that was finished is kept."
    )


def attempt(
    function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result | PipelineError:
    """The result, or the error, so that one bad file or language does not stop the others."""
    try:
        return function(*args, **kwargs)
    except PipelineError as error:
        return error
    except OSError as error:
        return explain(error)
    except MemoryError:
        return out_of_memory()


def out_of_memory() -> PipelineError:
    return PipelineError(
        "A worker was killed, most likely because memory ran out. Use fewer workers (`--workers`), or lower "
        "`sample.max_bytes` or `max_document_size`, and run again. The work that was finished is kept."
    )
