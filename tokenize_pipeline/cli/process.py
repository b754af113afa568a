"""Settings of the whole process. The command line makes them; a program that imports the package keeps its own."""

import atexit
import gc
import io
import os
import signal
import sys


def set_up_process() -> None:
    _handle_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Corpus text, in a locale that lacks its letters.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a spinning thread for each core.
    # Imports and listings make many lasting objects, which the collector would walk again and again, and at exit.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def _handle_signals() -> None:
    # A shell starts a background job with SIGINT ignored, and Dagster's servers would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, _interrupt)


def _interrupt(*_: object) -> None:
    signal.raise_signal(signal.SIGINT)  # Whatever handler is in place then: Dagster brings its own.
