"""The Dagster instance: the user's if DAGSTER_HOME is set, else one of ours beside the cache."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
import yaml

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.orchestration.catalog import Catalog
from tokenize_pipeline.orchestration.internals import assets_in_backfills, code_server_of
from tokenize_pipeline.orchestration.internals.databases import storage_settings, synced_at_the_end
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.store import locks
from tokenize_pipeline.store.credentials import scrub

_QUIET = {"telemetry": {"enabled": False}, "nux": {"enabled": False}}
_DEFAULTS = {
    **_QUIET,
    "concurrency": {"runs": {"max_concurrent_runs": 1}},
    "run_queue": {"dequeue_interval_seconds": 1},
    "run_monitoring": {"enabled": True},
    "retention": {"sensor": {"purge_after_days": {"skipped": 1}}},
}
_STORAGE_KEYS = {"storage", "run_storage", "event_log_storage"}
# Capturing output would take the terminal from the progress bars.
NO_CAPTURE = {
    "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}

_UNDER_WAY = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]


def dagster_home(project: Project) -> Path:
    if named := os.environ.get("DAGSTER_HOME"):
        if not os.path.isdir(os.path.expanduser(named)):
            raise PipelineError(
                f"DAGSTER_HOME is {named}, which is not a folder. Make that folder, or unset the variable."
            )
        return Path(named).expanduser().resolve()
    home = project.dagster_home
    if not home.exists():
        # Made aside and renamed, since a database that was half set up would stay broken.
        home.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=".dagster-", dir=home.parent))
        try:
            (draft / "dagster.yaml").write_text(yaml.safe_dump(_DEFAULTS))
            with synced_at_the_end(draft):
                dg.DagsterInstance.local_temp(str(draft), storage_settings(draft)).dispose()
            draft.chmod(home.parent.stat().st_mode)
            with contextlib.suppress(OSError):  # Another process was first.
                draft.rename(home)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return home


def open_instance(project: Project, overrides: dict[str, Any]) -> dg.DagsterInstance:
    """Our settings apply in memory. A dagster.yaml of the user's decides all but telemetry, and is never written."""
    home = dagster_home(project)
    file = home / "dagster.yaml"
    try:
        ours = _QUIET if file.exists() else _DEFAULTS
        filed = yaml.safe_load(file.read_bytes()) or {} if file.exists() else {}
        if home.resolve() == project.dagster_home.resolve() and not _STORAGE_KEYS & set(filed):
            ours = ours | storage_settings(home)
        # Despite its name, this opens a lasting instance in the given folder.
        instance = dg.DagsterInstance.local_temp(str(home), ours | overrides)
        instance.get_runs_count(), instance.all_asset_keys()
    except Exception as error:  # YAML, Dagster's checks and each database have errors of their own.
        raise broken_home(project, error) from None
    return instance


def broken_home(project: Project, error: Exception | str) -> PipelineError:
    reason = " ".join(scrub(str(getattr(error, "orig", error)), "", {}).split())[:300]
    if os.environ.get("DAGSTER_HOME"):
        remedy = "Repair that instance, or unset DAGSTER_HOME"
    else:
        remedy = "Check the room on the disk, or delete that folder, which holds only the history of runs"
    return PipelineError(f"Dagster cannot use its home {dagster_home(project)} ({reason}). {remedy}.")


@contextlib.contextmanager
def mark_alive(project: Project, run_id: str) -> Iterator[None]:
    """Hold a lock for as long as the run's process lives."""
    path = project.state / "locks" / "dagster-runs" / run_id
    with locks.hold(path, lambda: None, shared=True):
        yield
        path.unlink(missing_ok=True)


def fail_dead_runs(project: Project, instance: dg.DagsterInstance) -> None:
    """Dagster shows a killed run as started for ever, and it would hold the queue's one place."""
    for path in (project.state / "locks" / "dagster-runs").glob("*"):
        with contextlib.suppress(FileNotFoundError):
            # A file is made a moment before it is locked.
            if time.time() - path.stat().st_mtime > 1 and not locks.is_held(path):
                run = instance.get_run_by_id(path.name)
                if run and not run.is_finished:
                    instance.report_run_failed(run, "The process of this run died. The next run resumes its work.")
                path.unlink()


def fail_runs_of(code_server: str, instance: dg.DagsterInstance) -> None:
    """For a server that was stopped. A run that was only starting holds no lock that would tell."""
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNDER_WAY)):
        if code_server_of(run) == code_server:
            instance.report_run_failed(run, "`ui` was stopped. The next run resumes the work of this one.")


def is_busy(catalog: Catalog, project: Project, instance: dg.DagsterInstance) -> bool:
    """Whether a run or a backfill of this pipeline is queued or under way."""
    fail_dead_runs(project, instance)
    keys, jobs = set(catalog.keys.values()), (catalog.build_job, catalog.retrain_job)
    runs = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED, *_UNDER_WAY]))
    is_running = any(run.job_name in jobs or keys & set(run.asset_selection or ()) for run in runs)
    return is_running or bool(keys & assets_in_backfills(instance))
