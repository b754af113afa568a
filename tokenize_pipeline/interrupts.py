"""Ctrl-C at a safe moment.

Raised inside an import or a database call, it can be swallowed, or leave a lock held that the way out then waits for.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[Callable[[], None]]:
    """An interrupt is raised by the function that this yields, or else at the end. A second is raised at once."""
    received: list[int] = []

    def check() -> None:
        if received:
            raise KeyboardInterrupt

    def hold(number: int, _: object) -> None:
        check()
        received.append(number)

    if threading.current_thread() is not threading.main_thread():
        yield check
        return
    # Dagster replaces the handler of SIGTERM too, and does not put it back.
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    if handlers[signal.SIGINT] is signal.default_int_handler:
        signal.signal(signal.SIGINT, hold)
    try:
        yield check
    finally:
        for number, handler in handlers.items():
            if handler is not None:  # None stands for one that was not set from Python.
                signal.signal(number, handler)
    check()
