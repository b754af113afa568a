"""Running the assets in this process, so that the run shows in the UI's history."""

import contextlib
import signal
import sqlite3
import threading
import uuid
from collections.abc import Iterator

import dagster as dg
from sqlalchemy.exc import DatabaseError

from tokenize_pipeline.orchestration.factory import build_assets
from tokenize_pipeline.orchestration.instance import (
    NO_CAPTURE,
    broken_home,
    fail_dead_runs,
    mark_alive,
    open_instance,
    quicker_if_ours,
)
from tokenize_pipeline.orchestration.session import RANGE_TAGS
from tokenize_pipeline.steps.graph import Graph

_SILENT = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def materialize(graph: Graph) -> str:
    """Returns the run's id. What failed is in the graph's outcomes."""
    run, run_id = graph.run, str(uuid.uuid4())
    assets = build_assets(run.config, [], run.roster.expected, graph)
    job = assets.job("build_shards", run.request.steps)
    definitions = dg.Definitions(list(assets.by_step.values()), jobs=[job], resources=assets.resources)
    tags = dict(zip(RANGE_TAGS, (run.languages[0], run.languages[-1]), strict=True))
    try:
        with (
            _restored_signals(),
            open_instance(run.project, NO_CAPTURE) as instance,
            quicker_if_ours(run.project, instance),
            mark_alive(run.project, run_id),
            contextlib.suppress(dg.Failure),
        ):
            fail_dead_runs(run.project, instance)
            definitions.resolve_job_def(job.name).execute_in_process(_SILENT, instance, run_id=run_id, tags=tags)
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except (DatabaseError, sqlite3.DatabaseError) as error:
        if run.request.steps[-1] not in graph.built:
            raise broken_home(run.project, error) from None
        run.journal.note(f"The work is done, but: {broken_home(run.project, error)}")
    return run_id


@contextlib.contextmanager
def _restored_signals() -> Iterator[None]:
    """Dagster replaces the handler of SIGTERM, and does not put it back."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        # None stands for one that was not set from Python.
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
