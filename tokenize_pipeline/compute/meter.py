"""How far a long task has come. It goes through a file, since the worker may be on another machine."""

import contextlib
import time

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.location import Location

EVERY_SECONDS = 1.0


class Meter:
    def __init__(self, place: Location) -> None:
        self._place, self._due = place, time.monotonic() + EVERY_SECONDS
        self.seen = 0

    def report(self, done: int) -> None:
        """On the worker."""
        if self._is_due():
            self._place.write(b"%d" % done)

    def news(self) -> int:
        """On the driver: how much more is done since it last asked."""
        before = self.seen
        with contextlib.suppress(OSError, PipelineError):  # There is no report yet.
            self.seen = max(before, int(self._place.read())) if self._is_due() else before
        return self.seen - before

    def _is_due(self) -> bool:
        if is_due := time.monotonic() >= self._due:
            self._due = time.monotonic() + EVERY_SECONDS
        return is_due
