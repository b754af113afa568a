"""Running the assets in this process, as a run that the UI shows and can re-execute."""

import contextlib
import signal
import sqlite3
import threading
import uuid
from collections.abc import Iterator

import dagster as dg
from sqlalchemy.exc import DatabaseError

from tokenize_pipeline.orchestration.catalog import LOCATION, Catalog
from tokenize_pipeline.orchestration.factory import asset_definitions
from tokenize_pipeline.orchestration.instance import (
    NO_CAPTURE,
    broken_home,
    fail_dead_runs,
    mark_alive,
    open_instance,
)
from tokenize_pipeline.orchestration.internals import execute_for_location
from tokenize_pipeline.orchestration.options import Options
from tokenize_pipeline.orchestration.session import Session
from tokenize_pipeline.steps.graph import Graph

_SILENT = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def materialize(graph: Graph) -> str:
    """Returns the run's id. What failed is in the graph's outcomes."""
    run, run_id, listener = graph.run, str(uuid.uuid4()), graph.run.journal.listener
    catalog, options = Catalog(run.config, run.roster.expected), Options.of(run.config, run.request)
    session = Session(catalog, options, graph)
    job = asset_definitions(catalog, session).resolve_job_def(catalog.build_job)
    assets = {catalog.keys[step] for step in run.request.steps} if len(run.request.steps) < len(catalog.keys) else None
    run_config = _SILENT | options.run_config(catalog.resource)
    problem: Exception | str | None
    try:
        with (
            _restored_signals(),
            open_instance(run.project, NO_CAPTURE) as instance,
            mark_alive(run.project, run_id),
        ):
            fail_dead_runs(run.project, instance)
            problem = execute_for_location(job, LOCATION, instance, run_id, run_config, assets)
        if session.crash:
            raise session.crash
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except (DatabaseError, sqlite3.DatabaseError) as error:
        problem = error
    finally:
        run.journal.listener = listener
    if problem and run.request.steps[-1] not in graph.built:
        raise broken_home(run.project, problem) from None
    if problem:
        run.journal.note(f"The work is done, but: {broken_home(run.project, problem)}")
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
