"""The resource that gives all the steps of a Dagster run one open graph."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

import dagster as dg

from tokenize_pipeline.config import Config
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import TRAINED_TOKENIZER
from tokenize_pipeline.orchestration import internals
from tokenize_pipeline.orchestration.instance import mark_alive, quicker_if_ours
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.steps.graph import Graph, open_graph
from tokenize_pipeline.steps.project import Project
from tokenize_pipeline.steps.request import Request, VocabularyChoice

PARTITION_TAG = "dagster/partition"
RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")
LANGUAGES_TAG = "tokenize_pipeline/languages"

_OPTIONS = {
    "force": "Build the selected assets even if they are cached. It never retrains the tokenizer.",
    "keep_tokenizer": "Refuse any change of the vocabulary, even for changed settings.",
    "retrain": "Train the tokenizer on the present data, and move every language to it.",
    "allow_shrink": "Publish although a language has vanished, or has lost more than `output.max_shrink`.",
}


class _LogProgress(Progress):
    def __init__(self, log: dg.DagsterLogManager) -> None:
        self.log = log

    def note(self, text: str) -> None:
        self.log.info(text)


@dataclass
class Session:
    config: Config
    keys: dict[str, dg.AssetKey]
    languages: list[str]
    options: dict[str, bool]
    graph: Graph | None = None
    last_of_backfill: str | None = None  # The last asset of the whole backfill, if the run is one step of one.
    held: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def open(self, context: dg.AssetExecutionContext) -> Graph:
        if self.graph is None:
            self.last_of_backfill = next(reversed(self._steps(internals.backfill_assets(context))), None)
            opening = open_graph(self.config, self._request(context), _LogProgress(context.log))
            self.graph = self.held.enter_context(opening)
        if isinstance(listener := self.graph.run.journal.listener, _LogProgress):
            listener.log = context.log
        return self.graph

    def _steps(self, assets: set[dg.AssetKey]) -> tuple[str, ...]:
        return tuple(name for name, key in self.keys.items() if key in assets)

    def _request(self, context: dg.AssetExecutionContext) -> Request:
        tags, steps, options = context.run.tags, self._steps(internals.selected_assets(context)), self.options
        languages: list[str] = []
        if LANGUAGES_TAG in tags:
            languages = json.loads(tags[LANGUAGES_TAG])
        elif RANGE_TAGS[0] in tags:
            languages = [name for name in self.languages if tags[RANGE_TAGS[0]] <= name <= tags[RANGE_TAGS[1]]]
        elif PARTITION_TAG in tags:
            languages = [tags[PARTITION_TAG]]
        if options["retrain"] and (options["keep_tokenizer"] or self.config.tokenizer.is_frozen):
            raise PipelineError("`retrain` goes against `keep_tokenizer` and `freeze: true`. Drop one.")
        choice = VocabularyChoice.KEEP if options["keep_tokenizer"] else VocabularyChoice.DEFAULT
        return Request(
            steps,
            tuple(languages) or None,
            tuple(step for step in steps if options["force"] and step != TRAINED_TOKENIZER),
            VocabularyChoice.RETRAIN if options["retrain"] else choice,
            options["allow_shrink"],
            id=tags.get("dagster/backfill") or context.run.root_run_id or context.run.run_id,
        )


def session_resource(
    config: Config, keys: dict[str, dg.AssetKey], languages: list[str], graph: Graph | None
) -> dg.ResourceDefinition:
    schema = {name: dg.Field(bool, default_value=False, description=text) for name, text in _OPTIONS.items()}

    @dg.resource(config_schema=schema, description="How this run treats the cache, the tokenizer and the guards.")
    def pipeline(context: dg.InitResourceContext) -> Iterator[Session]:
        session, project = Session(config, keys, languages, context.resource_config, graph), Project(config)
        with contextlib.ExitStack() as stack:
            if context.run and context.instance and not graph:
                stack.enter_context(mark_alive(project, context.run.run_id))
                stack.enter_context(quicker_if_ours(project, context.instance))
            stack.enter_context(session.held)
            yield session

    return pipeline
