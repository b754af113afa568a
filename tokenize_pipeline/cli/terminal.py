"""Printing. Users' text is never read as markup, and its control characters never reach the terminal."""

import json
import re
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tokenize_pipeline.progress import Progress
from tokenize_pipeline.quantities import human_bytes

if TYPE_CHECKING:
    from rich.progress import Progress as Bars

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns hold words, and the others numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, name in enumerate(header):
        table.add_column(name, justify="left" if number < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 400).print(table)


class Reporter(Progress):
    """Notes and progress bars, on standard error. Without a terminal, a line marks the start of each activity."""

    def __init__(self) -> None:
        self._bars: Bars | None = None
        self._lock = threading.Lock()

    def note(self, text: str) -> None:
        warn(text)

    def start(self, activity: str, total_bytes: int | None) -> Callable[[float], None]:
        if not sys.stderr.isatty():
            warn(f"{activity} {human_bytes(total_bytes)}" if total_bytes else activity)
            return lambda _: None
        with self._lock:
            bars = self._bars = self._bars or _open_bars()
        task = bars.add_task(activity, total=total_bytes, sized=total_bytes is not None)
        if total_bytes is None:
            return lambda _: bars.update(task, total=1, completed=1)
        return lambda size: bars.advance(task, size)

    def close(self) -> None:
        if self._bars:
            self._bars.stop()


def _open_bars() -> "Bars":
    from rich import progress
    from rich.console import Console
    from rich.text import Text

    class Amount(progress.ProgressColumn):
        def render(self, task: progress.Task) -> Text:
            if not task.fields["sized"]:
                return Text("")
            speed = task.completed / max(task.finished_time or task.elapsed or 0, 1e-3) / 1e6
            return Text(f"{human_bytes(task.completed)} of {human_bytes(task.total or 0)}, {speed:,.1f} MB/s")

    bars = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=24),
        Amount(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    )
    bars.start()
    return bars
