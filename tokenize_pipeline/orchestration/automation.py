"""The schedule and the sensor. Both build only what changed, and keep the vocabulary."""

import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg

from tokenize_pipeline.config import Config, reload_config
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.orchestration.instance import fail_dead_runs
from tokenize_pipeline.orchestration.session import LANGUAGES_TAG, PARTITION_TAG, RANGE_TAGS
from tokenize_pipeline.orchestration.ticks import StaleLanguages, find_stale
from tokenize_pipeline.steps.project import Project

_ACTIVE = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]


class Automation:
    def __init__(self, config: Config, job: Any, languages: list[str]) -> None:
        self._config, self._job, self._languages = config, job, languages
        # A tick reads the file again, unless a program has changed the config since loading it.
        self._present: Callable[[Config], Config] = reload_config if reload_config(config) == config else lambda c: c

    def schedules(self, name: str) -> list[dg.ScheduleDefinition]:
        settings = self._config.schedule
        if settings.cron is None:
            return []
        try:
            schedule = dg.ScheduleDefinition(
                name=name,
                job=self._job,
                cron_schedule=settings.cron,
                execution_timezone=settings.timezone,
                execution_fn=self._on_schedule,
                default_status=dg.DefaultScheduleStatus.RUNNING,
                description="Builds the languages whose files or settings changed. It keeps the vocabulary.",
            )
        except dg.DagsterInvalidDefinitionError as error:
            raise PipelineError(f"`schedule.cron` or `schedule.timezone` is wrong: {error}") from None
        return [schedule]

    def sensor(self, name: str) -> dg.SensorDefinition:
        return dg.SensorDefinition(
            name=name,
            job=self._job,
            evaluation_fn=self._on_sensor,
            minimum_interval_seconds=30,
            description="Builds a language as soon as its files have changed and settled. It keeps the vocabulary.",
        )

    def _on_schedule(self, context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        stale = self._stale(context)
        # A schedule's run keys only tell the runs of one tick apart.
        requests = [
            run.with_replaced_attrs(run_key=str(n)) for n, run in enumerate(self._requests(list(stale.signatures)))
        ]
        yield from requests
        if not requests:
            yield dg.SkipReason(stale.why_none)

    def _on_sensor(self, context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        stale = self._stale(context)
        if not stale.signatures:
            return dg.SkipReason(stale.why_none)
        # A language that failed stays stale. It is tried again when it changes, not every half minute.
        tried = json.loads(context.cursor or "{}")
        context.update_cursor(json.dumps(tried | stale.signatures))
        new = [language for language, signature in stale.signatures.items() if tried.get(language) != signature]
        return self._requests(new) or dg.SkipReason(
            f"Already tried, and unchanged since: {', '.join(stale.signatures)}."
        )

    def _stale(self, context: dg.ScheduleEvaluationContext | dg.SensorEvaluationContext) -> StaleLanguages:
        config = self._present(self._config)
        if context.instance_ref:  # A user's own test may give none.
            fail_dead_runs(Project(config), context.instance)
            if context.instance.get_runs_count(dg.RunsFilter(job_name=self._job.name, statuses=_ACTIVE)):
                return StaleLanguages(why_none="An earlier run is still under way.")
        return find_stale(config)

    def _requests(self, stale: list[str]) -> list[dg.RunRequest]:
        """A run for each stretch of neighbouring partitions, and one for each language that is no partition yet."""
        stretches = [
            list(names) for is_stale, names in itertools.groupby(self._languages, stale.__contains__) if is_stale
        ]
        tagged = [(names, dict(zip(RANGE_TAGS, (names[0], names[-1]), strict=True))) for names in stretches]
        # The daemon would refuse a range of unknown partitions, but lets a single one pass. The run's own process
        # loads the definitions again, and knows it.
        tagged += [([language], {PARTITION_TAG: language}) for language in stale if language not in self._languages]
        return [dg.RunRequest(tags={**tags, LANGUAGES_TAG: json.dumps(names)}) for names, tags in tagged]
