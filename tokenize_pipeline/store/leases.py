"""A lock on an object store, where no operating system holds one.

A lease is a folder of numbered files. Whoever creates the next number, by put-if-absent, holds it, and rewrites
that file to show that it is alive. A file that stops changing is taken over. No two clocks are ever compared.
"""

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.store.location import Location

EXPIRY_SECONDS = 60.0
_RELEASED = b"released"


@dataclass(frozen=True)
class Lease:
    folder: Location
    name: str

    def check(self) -> None:
        """Call this before a write that must not race: a driver that was paused may have lost its lease."""
        if _names(self.folder)[-1:] != [self.name]:
            raise PipelineError(
                f"Another run took over {self.folder.parent} while this one was paused, so this one published "
                "nothing. Run again."
            )


@contextlib.contextmanager
def hold(folder: Location, holder: str, on_wait: Callable[[], None]) -> Iterator[Lease]:
    """`holder` names a local lock that the caller has, so an earlier lease in that name is dead."""
    lease, released = _acquire(folder, holder, on_wait), threading.Event()

    def renew() -> None:
        for count in itertools.count(1):
            if released.wait(EXPIRY_SECONDS / 6):
                return
            attempt((folder / lease.name).write, f"{holder} {count}".encode())

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield lease
    finally:
        released.set()
        renewing.join()
        attempt((folder / lease.name).write, _RELEASED)  # If the store is out of reach, the lease expires.


def _acquire(folder: Location, holder: str, on_wait: Callable[[], None]) -> Lease:
    seen, since = None, 0.0
    while True:
        names = _names(folder)
        try:
            content = (folder / names[-1]).read() if names else _RELEASED
        except FileNotFoundError:
            continue
        is_free = content == _RELEASED or content.startswith(f"{holder} ".encode())
        if is_free or (seen == (names[-1], content) and time.monotonic() - since > EXPIRY_SECONDS):
            name = f"{int(names[-1]) + 1 if names else 0:012d}"
            # Listed again, since a slow driver could create a number that was used and deleted meanwhile.
            if (folder / name).write_if_absent(f"{holder} 0".encode()) and _names(folder)[-1] == name:
                for old in names:
                    (folder / old).remove()
                return Lease(folder, name)
            continue
        if seen is None:
            on_wait()
        if seen != (names[-1], content):
            seen, since = (names[-1], content), time.monotonic()
        time.sleep(EXPIRY_SECONDS / 60)


def _names(folder: Location) -> list[str]:
    return [name for name in folder.children() if name.isdecimal()]
