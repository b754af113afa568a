"""Dagster's daemon, as `ui` starts it. A backfill is several runs, and Dagster would sleep before and after each."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import dagster as dg
from dagster._daemon import cli, controller
from dagster._daemon.backfill import execute_backfill_iteration
from dagster._daemon.daemon import BackfillDaemon
from dagster._daemon.run_coordinator import QueuedRunCoordinatorDaemon

from tokenize_pipeline.orchestration.internals.databases import RunStorage

_LOOK_SECONDS = 0.05
_LONGEST_SLEEP_SECONDS = 3
_UNFINISHED = ("NOT_STARTED", "QUEUED", "STARTING", "STARTED", "CANCELING")


class _Queue(QueuedRunCoordinatorDaemon):
    def core_loop(self, workspace_process_context: Any, shutdown_event: threading.Event) -> Any:
        return _on_each_change(self.run_iteration, workspace_process_context, shutdown_event, ())


class _Backfills(BackfillDaemon):
    def core_loop(self, workspace_process_context: Any, shutdown_event: threading.Event) -> Any:
        def advance(context: Any) -> Iterable[object]:
            return execute_backfill_iteration(context, self._logger)

        return _on_each_change(advance, workspace_process_context, shutdown_event, _UNFINISHED)


def _on_each_change(
    advance: Callable[[Any], Iterable[object]], context: Any, shutdown: threading.Event, ignored: tuple[str, ...]
) -> Iterator[object]:
    """Advance as soon as a run or a backfill has a new status, other than the `ignored` ones."""

    def look() -> dict[str, int]:
        return {status: n for status, n in context.instance.run_storage.statuses().items() if status not in ignored}

    while True:
        seen = look()
        yield from advance(context)
        deadline = time.monotonic() + _LONGEST_SLEEP_SECONDS
        while look() == seen and time.monotonic() < deadline and not shutdown.wait(_LOOK_SECONDS):
            pass
        yield None


def _create_daemon(kind: str, instance: dg.DagsterInstance, stock: Any = controller.create_daemon_of_type) -> Any:
    """The runs of a user's own instance may be in a database that should not be asked so often."""
    if isinstance(instance.run_storage, RunStorage):
        if kind == _Queue.daemon_type():
            return _Queue(_LONGEST_SLEEP_SECONDS)
        if kind == _Backfills.daemon_type():
            return _Backfills({"use_threads": False})
    return stock(kind, instance)


if __name__ == "__main__":
    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = 1  # Dagster has no setting for it, and it is half a minute.
    vars(controller)["create_daemon_of_type"] = _create_daemon
    cli.main()
