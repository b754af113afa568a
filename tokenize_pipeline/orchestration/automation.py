"""The schedule and the sensors. Those that build take only what changed, and keep the vocabulary."""

import contextlib
import json
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass

import dagster as dg

from tokenize_pipeline.config import Config, reload_config
from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.orchestration.catalog import Catalog
from tokenize_pipeline.orchestration.freshness import refresh, report_error
from tokenize_pipeline.orchestration.instance import is_busy
from tokenize_pipeline.orchestration.options import Options
from tokenize_pipeline.orchestration.ticks import find_work
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.store import locks
from tokenize_pipeline.store.manifests import read_manifest, write_manifest

_TICK_TAG = "tokenize_pipeline/tick"
_BUSY = "An earlier run is still under way."
_LAUNCH_SECONDS = 60  # The daemon has made a run of a request by then. A tick that was only previewed makes none.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 60, 3600
_REST_FACTOR = 5  # The graph is refreshed in a fifth of the time at most, however slow the sources are to list.


@dataclass(frozen=True)
class _LastRequest:
    """The schedule and the sensor share it, so that they start one run for one change."""

    id: str
    time: float
    signature: str
    tries: int


def build_schedules(catalog: Catalog) -> list[dg.ScheduleDefinition]:
    settings, present = catalog.config.schedule, _reader(catalog.config)
    if settings.cron is None:
        return []
    try:
        schedule = dg.ScheduleDefinition(
            name=catalog.named("refresh_shards"),
            job_name=catalog.build_job,
            cron_schedule=settings.cron,
            execution_timezone=settings.timezone,
            execution_fn=lambda context: _tick(catalog, present(), context),
            default_status=dg.DefaultScheduleStatus.RUNNING,
            description="Builds the languages whose files or settings changed. It keeps the vocabulary. "
            + (
                "`packing.append` is on, so it packs only new files."
                if catalog.config.packing.append
                else "Each of them is packed again as a whole. With `packing.append: true`, only its new files would "
                "be packed."
            ),
        )
    except dg.DagsterInvalidDefinitionError as error:
        raise PipelineError(f"`schedule.cron` or `schedule.timezone` is wrong: {error}") from None
    return [schedule]


def build_sensors(catalog: Catalog) -> list[dg.SensorDefinition]:
    present = _reader(catalog.config)
    builder = dg.SensorDefinition(
        name=catalog.named("files_changed"),
        job_name=catalog.build_job,
        evaluation_fn=lambda context: _tick(catalog, present(), context),
        minimum_interval_seconds=30,
        description="Builds a language that is out of date, once its files have settled. It keeps the vocabulary.",
    )
    watcher = dg.SensorDefinition(
        name=catalog.named("show_what_is_stale"),
        evaluation_fn=lambda context: _refresh(catalog, present, context),
        minimum_interval_seconds=10,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Updates each asset's check up_to_date, which says what is out of date. It starts no run.",
    )
    return [builder, watcher]


def _reader(config: Config) -> Callable[[], Config]:
    """A tick reads the file again, unless a program has changed the config since loading it."""
    return (lambda: reload_config(config)) if reload_config(config) == config else lambda: config


def _tick(
    catalog: Catalog, config: Config, context: dg.ScheduleEvaluationContext | dg.SensorEvaluationContext
) -> dg.RunRequest | dg.SkipReason:
    project, instance = Project(config), None
    with contextlib.suppress(dg.DagsterInvariantViolationError):  # A user's own test may give none.
        instance = context.instance
    place = project.remembered("ticks")
    with locks.hold(project.state / "locks/ticks", lambda: None):
        last = read_manifest(_LastRequest, place) if instance else None
        runs = instance.get_run_records(dg.RunsFilter(tags={_TICK_TAG: last.id})) if instance and last else []
        is_launched = runs and runs[0].dagster_run.status is not dg.DagsterRunStatus.NOT_STARTED
        is_launching = last and not is_launched and time.time() - last.time < _LAUNCH_SECONDS
        if is_launching or (instance and is_busy(catalog, project, instance)):
            return dg.SkipReason(_BUSY)
        work = find_work(config)
        if not work.languages:
            place.remove()
            return dg.SkipReason(work.why_none)
        tries = last.tries if last and runs and last.signature == work.signature else 0
        if tries > 1:  # The first retry is at once, as after an interruption.
            pause = min(_FIRST_PAUSE_SECONDS * 2 ** (tries - 2), _LONGEST_PAUSE_SECONDS)
            if (left := (runs[0].end_time or 0) + pause - time.time()) > 0:
                return dg.SkipReason(
                    f"The last {tries} runs did not finish this work. The next one starts in {left:.0f} seconds."
                )
        request = write_manifest(place, _LastRequest(uuid.uuid4().hex, time.time(), work.signature, tries + 1))
    return dg.RunRequest(run_config=Options(work.languages).run_config(catalog.resource), tags={_TICK_TAG: request.id})


def _refresh(catalog: Catalog, present: Callable[[], Config], context: dg.SensorEvaluationContext) -> dg.SkipReason:
    started, (due, took_before) = time.time(), json.loads(context.cursor or "[0, 0]")
    if started < due:
        return dg.SkipReason(f"The sources are slow to list, so the next check is in {due - started:.0f} seconds.")
    if is_busy(catalog, Project(catalog.config), context.instance):
        return dg.SkipReason(_BUSY)
    summary = attempt(lambda: refresh(catalog, present(), context.instance))
    if isinstance(summary, PipelineError):
        report_error(catalog, context.instance, str(summary))
    took = time.time() - started
    # One slow look, as at new files or after a start, is no reason to rest.
    context.update_cursor(json.dumps([started + _REST_FACTOR * min(took, took_before), took]))
    return dg.SkipReason(str(summary))
