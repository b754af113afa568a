"""One open graph for all the steps of a Dagster run, and the events that building a step gives."""

import contextlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import dagster as dg

from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.orchestration import internals
from tokenize_pipeline.orchestration.catalog import Catalog
from tokenize_pipeline.orchestration.checks import evaluate_checks, up_to_date
from tokenize_pipeline.orchestration.failures import Failures
from tokenize_pipeline.orchestration.history import History
from tokenize_pipeline.orchestration.instance import mark_alive
from tokenize_pipeline.orchestration.internals.databases import batched
from tokenize_pipeline.orchestration.metadata import is_waiting
from tokenize_pipeline.orchestration.options import SCHEMA, Options
from tokenize_pipeline.orchestration.run_log import RunLog
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.steps.graph import Graph, open_graph
from tokenize_pipeline.steps.outcomes import by_language
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.steps.request import Request

Errors = dict[str, PipelineError]  # By language.
Event = dg.AssetMaterialization | dg.AssetCheckEvaluation


class Session:
    """The command line gives it a graph that is open already."""

    def __init__(self, catalog: Catalog, options: Options, graph: Graph | None = None) -> None:
        self.catalog, self.options, self._graph = catalog, options, graph
        self.partitions: list[str] = []  # Those that Dagster targets. With none, the options say what to build.
        self.reported: set[str] = set()  # Steps.
        self.blamed: set[str] = set()  # The languages for which a step has failed already.
        self.crash: BaseException | None = None  # Dagster keeps only its text.
        self._log: RunLog | None = None
        self._planned: set[tuple[str, internals.Partition]] = set()
        self._held = contextlib.ExitStack()

    def open(self, context: dg.OpExecutionContext, request: Request) -> Graph:
        """Only the first call of a run opens it, unless it was closed since."""
        if self._log is None:
            if self._graph:
                self._log = self._graph.run.journal.listener = RunLog(context.log, self._graph.run.journal.listener)
                for text in self._graph.run.journal.notes:
                    context.log.info(text)
            else:
                log = RunLog(context.log, Progress())
                opened = attempt(
                    lambda: self._held.enter_context(open_graph(self.options.apply(self.catalog.config), request, log))
                )
                if isinstance(opened, PipelineError):
                    raise dg.Failure(str(opened), allow_retries=False)
                self._graph, self._log = opened, log
            self._history = History(self.catalog, context.instance, self._graph.run.project)
            self._failures = Failures(self._graph)
        assert self._graph
        self._log.log = context.log
        return self._graph

    def close(self) -> None:
        self._held.close()
        self._graph = self._log = None

    def build(
        self, context: dg.OpExecutionContext, step: str, targets: Collection[internals.Partition] = ()
    ) -> Iterator[Event]:
        """`targets` are the partitions that Dagster planned with the run."""
        graph, catalog = self._graph, self.catalog
        assert graph and self._log
        self._planned.update((step, partition) for partition in targets)
        with self._log.showing_progress():
            is_forced = step in graph.run.request.force
            stale = graph.run.languages if is_forced else [n for n, one in graph.prepare(step).items() if one.causes]
            self.plan(context, step, stale)
            outcomes = graph.build(step)
        self._failures.record(step, outcomes)
        self.plan(context, step, errors := self.errors(step))
        with batched(context.instance):
            yield from self._history.missing(step, outcomes, {found for name, found in self._planned if name == step})
        yield from evaluate_checks(catalog, step, outcomes, graph.run.project)
        # Otherwise it is left to the sensor. "Re-execute from asset failure" then also takes the asset, which it
        # would count as done once any language is.
        is_whole = catalog.steps[step].is_shared or graph.run.languages == graph.run.roster.expected
        if is_whole and not errors and not any(is_waiting(outcome.value) for outcome in outcomes.values()):
            yield up_to_date(catalog.keys[step], {})
        self.reported.add(step)

    def plan(self, context: dg.OpExecutionContext, step: str, languages: Iterable[str]) -> None:
        wanted = dict.fromkeys(self.catalog.partition(step, language) for language in languages)
        new = [partition for partition in wanted if (step, partition) not in self._planned]
        with batched(context.instance):
            internals.plan_partitions(context, self.catalog.keys[step], new)
        self._planned.update((step, partition) for partition in new)

    def errors(self, step: str) -> Errors:
        """A shared step has not failed while it serves any language."""
        assert self._graph
        outcomes = self._graph.built[step]
        errors = {language: outcome.error for language, outcome in outcomes.items() if outcome.error}
        return {} if self.catalog.steps[step].is_shared and len(errors) < len(outcomes) else errors


def failure(errors: Errors) -> dg.Failure:
    return dg.Failure("\n".join(by_language(errors)), {"failed_languages": ", ".join(errors)}, allow_retries=False)


@contextlib.contextmanager
def open_session(catalog: Catalog, options: Options, run: dg.DagsterRun | None) -> Iterator[Session]:
    alive = mark_alive(Project(catalog.config), run.run_id) if run else contextlib.nullcontext()
    with alive, contextlib.closing(Session(catalog, options)) as session:
        yield session


def session_resource(catalog: Catalog, session: Session | None = None) -> dg.ResourceDefinition:
    @dg.resource(config_schema=SCHEMA, description="What this run builds, and how it treats the cache and the guards.")
    def pipeline(context: dg.InitResourceContext) -> Iterator[Any]:
        run, options = context.run, Options(**context.resource_config)
        opening = contextlib.nullcontext(session) if session else open_session(catalog, options, run)
        with opening as opened:
            if run:
                selected, ours = run.asset_selection, set(catalog.keys.values())
                is_ours = selected <= ours if selected else run.job_name == catalog.build_job
                opened.partitions = internals.take_partitions(run, catalog.languages, may_have_none=is_ours)
            yield opened

    return pipeline
