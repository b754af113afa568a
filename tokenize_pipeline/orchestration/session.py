"""The resource that gives all the steps of a Dagster run one `Build`."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

import dagster as dg

from tokenize_pipeline.config import Config
from tokenize_pipeline.names import TRAINED_TOKENIZER
from tokenize_pipeline.orchestration.event_log import keep_connected
from tokenize_pipeline.orchestration.instance import mark_alive
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.stages.build import Build
from tokenize_pipeline.stages.context import Context, Request
from tokenize_pipeline.stages.project import Project

PARTITION_TAG = "dagster/partition"
RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")
LANGUAGES_TAG = "tokenize_pipeline/languages"

_RUN_CONFIG = {
    "force": dg.Field(bool, default_value=False, description="Build the selected assets even if they are cached."),
    "keep_tokenizer": dg.Field(bool, default_value=False, description="Never retrain the tokenizer for new data."),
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
    force: bool = False
    keep_tokenizer: bool = False
    build: Build | None = None
    last_asset: str | None = None  # Of the whole backfill, if the run is one step of one.
    held: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def open(self, context: dg.AssetExecutionContext, asset: str) -> Build:
        if self.build is None:
            self.build = self.held.enter_context(
                Build(Context(self.config, self._request(context), _LogProgress(context.log)))
            )
        if isinstance(progress := self.build.context.progress, _LogProgress):
            progress.log = context.log
        if self.force:
            self.build.context.force.add(asset)
        return self.build

    def _request(self, context: dg.AssetExecutionContext) -> Request:
        tags, selected = context.run.tags, context.job_def.asset_layer.selected_asset_keys
        assets = tuple(name for name, key in self.keys.items() if key in selected)
        languages: list[str] | None = None
        if LANGUAGES_TAG in tags:
            languages = json.loads(tags[LANGUAGES_TAG])
        elif RANGE_TAGS[0] in tags:
            languages = [name for name in self.languages if tags[RANGE_TAGS[0]] <= name <= tags[RANGE_TAGS[1]]]
        elif PARTITION_TAG in tags:
            languages = [tags[PARTITION_TAG]]
        keep = self.keep_tokenizer or not self._backfill_may_retrain(context)
        return Request(tuple(languages) if languages else None, assets, keep_tokenizer=keep)

    def _backfill_may_retrain(self, context: dg.AssetExecutionContext) -> bool:
        """A backfill runs a shared tokenizer alone, which must not pass for a person's choice of it."""
        backfill_id = context.run.tags.get("dagster/backfill")
        backfill = context.instance.get_backfill(backfill_id) if backfill_id else None
        if backfill is None or not backfill.is_asset_backfill:
            return True
        targets = backfill.get_asset_backfill_data(context.repository_def.asset_graph).target_subset
        assets = [name for name, key in self.keys.items() if key in targets.asset_keys]
        self.last_asset = assets[-1]
        subsets = [
            subset for key, subset in targets.partitions_subsets_by_asset_key.items() if key in self.keys.values()
        ]
        languages = {language for subset in subsets for language in subset.get_partition_keys()}
        return assets == [TRAINED_TOKENIZER] or languages >= set(self.languages)


def session_resource(
    config: Config, keys: dict[str, dg.AssetKey], languages: list[str], build: Build | None
) -> dg.ResourceDefinition:
    @dg.resource(config_schema=_RUN_CONFIG, description="How this run treats the cache and the tokenizer.")
    def pipeline(context: dg.InitResourceContext) -> Iterator[Session]:
        session = Session(config, keys, languages, build=build, **context.resource_config)
        alive = (
            mark_alive(Project(config), context.run.run_id) if context.run and not build else contextlib.nullcontext()
        )
        with alive, keep_connected(context.instance), session.held:
            yield session

    return pipeline
