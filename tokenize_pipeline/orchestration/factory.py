"""Dagster definitions for a config."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dagster as dg

from tokenize_pipeline.config import Config, load_config
from tokenize_pipeline.orchestration.assets import build_asset
from tokenize_pipeline.orchestration.automation import Automation
from tokenize_pipeline.orchestration.session import session_resource
from tokenize_pipeline.stages.build import Build
from tokenize_pipeline.stages.context import assets_of
from tokenize_pipeline.stages.languages import known_languages


@dataclass
class Graph:
    assets: dict[str, dg.AssetsDefinition]
    resource_key: str
    resource: dg.ResourceDefinition

    def job(self, name: str, assets: Sequence[str]) -> Any:
        # Steps share the workers of one process. A process for each step would add seconds and gain nothing.
        return dg.define_asset_job(
            name,
            [self.assets[asset] for asset in assets],
            executor_def=dg.in_process_executor,
            description="Builds whatever is stale, from raw text to shards.",
        )


def build_graph(config: Config, prefix: list[str], languages: list[str], build: Build | None = None) -> Graph:
    """With a `build`, the assets report on that, and only its languages are partitions."""
    keys = {name: dg.AssetKey([*prefix, name]) for name in assets_of(config)}
    partitions = dg.StaticPartitionsDefinition(build.context.languages if build else languages)
    resource = "_".join([*prefix, "pipeline"])
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # Backfill policies.
        assets = {name: build_asset(name, config, keys, partitions, languages, resource) for name in keys}
    return Graph(assets, resource, session_resource(config, keys, languages, build))


def build_definitions(
    config: Config | str | os.PathLike[str] | None = None, key_prefix: str | Sequence[str] | None = None
) -> dg.Definitions:
    """The assets, checks, job, schedule and sensor. Pipelines with different prefixes can be merged."""
    config = config if isinstance(config, Config) else load_config(config)
    prefix = key_prefix.split("/") if isinstance(key_prefix, str) else list(key_prefix or ())
    languages = known_languages(config)
    graph = build_graph(config, prefix, languages)
    job = graph.job("_".join([*prefix, "build_shards"]), list(graph.assets))
    automation = Automation(config, job, languages, graph.resource_key)
    return dg.Definitions(
        assets=list(graph.assets.values()),
        jobs=[job],
        schedules=automation.schedules("_".join([*prefix, "refresh_shards"])),
        sensors=[automation.sensor("_".join([*prefix, "files_changed"]))],
        resources={graph.resource_key: graph.resource},
    )


def standalone_definitions() -> dg.Definitions:
    """For a code location that holds nothing else, where the executor is ours to choose."""
    return dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))
