"""Settings of the whole process. The command line makes them; a program that imports the package keeps its own."""

import atexit
import gc
import io
import os
import signal
import sys
import threading


def set_up_process() -> None:
    _handle_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Corpus text, in a locale that lacks its letters.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a spinning thread for each core.
    # Imports and listings make many lasting objects, which the collector would walk again and again, and at exit.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # While Dagster loads, the stages' thread would wait 5 ms for its turn after each system call.
    sys.setswitchinterval(0.0005)


def _handle_signals() -> None:
    sys.unraisablehook = _repeat_lost_interrupt
    # A shell starts a background job with SIGINT ignored, and Dagster's servers would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, _interrupt)


def _interrupt(*_: object) -> None:
    signal.raise_signal(signal.SIGINT)  # Whatever handler is in place then: Dagster brings its own.


def _repeat_lost_interrupt(event: "sys.UnraisableHookArgs") -> None:
    """Python drops an interrupt that lands in a callback, such as one of the import system's."""
    if event.exc_type is KeyboardInterrupt:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    else:
        sys.__unraisablehook__(event)
