"""A run's notes and progress, in Dagster's log."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

import dagster as dg

from tokenize_pipeline.progress import Progress
from tokenize_pipeline.quantities import human_bytes

_EVERY_SECONDS = 5.0


class Meter:
    """One activity's bytes done, speed and time left, as a line of a log. Any thread may advance it."""

    def __init__(self, activity: str, total_bytes: int | None, clock: Callable[[], float] = time.monotonic) -> None:
        self._activity, self._total, self._clock = activity, total_bytes, clock
        self._started, self._done, self._lock = clock(), 0.0, threading.Lock()

    def advance(self, size: float) -> None:
        with self._lock:
            self._done += size

    @property
    def is_finished(self) -> bool:
        """One with no total is advanced only at its end."""
        return self._done > 0 if self._total is None else round(self._done) >= self._total

    def __str__(self) -> str:
        seconds = max(self._clock() - self._started, 1e-3)
        if self._total is None:
            return f"{self._activity}: {_duration(seconds)} so far"
        amount, speed = f"{human_bytes(self._done)} of {human_bytes(self._total)}", self._done / seconds
        if not speed:
            return f"{self._activity}: {amount} after {_duration(seconds)}"
        left = _duration(max(0, self._total - self._done) / speed)
        return f"{self._activity}: {amount}, {human_bytes(speed)}/s, about {left} left"


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


class RunLog(Progress):
    """It passes all that it hears on to `listener`, such as a terminal."""

    def __init__(self, log: dg.DagsterLogManager, listener: Progress) -> None:
        self.log, self._listener = log, listener
        self._meters: list[Meter] = []

    def note(self, text: str) -> None:
        self.log.info(text)
        self._listener.note(text)

    def start(self, activity: str, total_bytes: int | None) -> Callable[[float], None]:
        meter, pass_on = Meter(activity, total_bytes), self._listener.start(activity, total_bytes)
        self._meters.append(meter)

        def advance(size: float) -> None:
            meter.advance(size)
            pass_on(size)

        return advance

    @contextlib.contextmanager
    def showing_progress(self) -> Iterator[None]:
        """By the clock, since training and one large file report nothing until they end."""
        ended = threading.Event()

        def show() -> None:
            while not ended.wait(_EVERY_SECONDS):
                for meter in [meter for meter in self._meters if not meter.is_finished]:
                    self.log.info(str(meter))

        thread = threading.Thread(target=show, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            self._meters = []
