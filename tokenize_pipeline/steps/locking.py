"""Who may use a cache or an output at one time. The cache is always taken first.

On a disk the operating system holds the locks. On an object store, a lease keeps other machines out as well.
"""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.store import leases, locks
from tokenize_pipeline.store.keys import hash_value
from tokenize_pipeline.store.location import Location

Say = Callable[[str], None]
_GATE = "gate"  # A run passes it to take its own lease on a cache, and `gc` keeps it shut.


@contextlib.contextmanager
def share_cache(project: Project, say: Say) -> Iterator[None]:
    """For a run. It shares the cache with runs on other outputs, and not with `gc`."""
    cache, for_run = project.cache, f"Waiting for another run on {project.output}."
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            locks.hold(project.state / "locks/cache", lambda: say(f"Waiting for `gc` on {cache}."), True)
        )
        stack.enter_context(locks.hold(project.state / "locks" / project.output_id, lambda: say(for_run)))
        if not cache.is_local:
            with _lease(cache / f"leases/{_GATE}", lambda: say(f"Waiting for `gc` or another run on {cache}.")):
                stack.enter_context(_lease(cache / f"leases/{project.output_id}", lambda: say(for_run)))
        yield


@contextlib.contextmanager
def own_cache(project: Project, say: Say) -> Iterator[None]:
    """For `gc`."""

    def announce() -> None:
        say(f"Waiting for a run on {project.cache}.")

    folder = project.cache / "leases"
    with contextlib.ExitStack() as stack:
        stack.enter_context(locks.hold(project.state / "locks/cache", announce))
        if not folder.is_local:
            stack.enter_context(_lease(folder / _GATE, announce))
            for name in set(folder.children()) - {_GATE}:
                with _lease(folder / name, announce):
                    pass
        yield


@contextlib.contextmanager
def own_output(output: Location, say: Say) -> Iterator[Callable[[], None]]:
    """Yields a check that it is still held. Configs with different caches can share an output, so it is in neither."""

    def announce() -> None:
        say(f"Waiting for another run that writes to {output}.")

    if output.is_local:
        with locks.hold(Path(output.url, ".lock"), announce):
            yield lambda: None
    else:
        with _lease(output / ".lease", announce) as lease:
            yield lease.check


@contextlib.contextmanager
def _lease(folder: Location, on_wait: Callable[[], None]) -> Iterator[leases.Lease]:
    """Behind a lock on this machine, so that the lease of a run that was killed here need not expire first."""
    path = Path(tempfile.gettempdir(), f"tokenize-pipeline-{os.getuid()}", hash_value(str(folder)))
    with locks.hold(path, on_wait):
        if not path.read_text():
            path.write_text(uuid.uuid4().hex)
        with leases.hold(folder, path.read_text(), on_wait) as lease:
            yield lease
