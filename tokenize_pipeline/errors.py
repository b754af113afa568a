"""The error that users see."""

import traceback
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class PipelineError(Exception):
    """A fault that the user can mend. The message names the place and the remedy."""

    raised_in = ""  # The module. `attempt` sets it, since a traceback does not travel from a worker.


class MachineFault(PipelineError):
    """It is made here, for an error of the operating system, and may be raised anywhere."""

    raised_in = __name__


def explain(error: OSError) -> PipelineError:
    """Word an operating system's error, such as a full disk, for the user."""
    place = f"{error.filename}: " if error.filename else ""
    return MachineFault(
        f"{place}{error.strerror or error}. Fix that and run again. The work that was finished is kept."
    )


def attempt(
    function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result | PipelineError:
    """The result, or the error, so that one bad file or language does not stop the others."""
    try:
        return function(*args, **kwargs)
    except PipelineError as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        error.raised_in = error.raised_in or frame.f_globals["__name__"]
        return error
    except OSError as error:
        return explain(error)
    except MemoryError:
        return out_of_memory()


def out_of_memory() -> PipelineError:
    return MachineFault(
        "A worker was killed, most likely because memory ran out. Use fewer workers (`--workers`), or lower "
        "`sample.max_bytes` or `max_document_size`, and run again. The work that was finished is kept."
    )
