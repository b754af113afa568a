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
from tokenize_pipeline.steps.graph import Graph, steps_of
from tokenize_pipeline.steps.languages import known_languages


@dataclass(frozen=True)
class Assets:
    by_step: dict[str, dg.AssetsDefinition]
    resources: dict[str, dg.ResourceDefinition]

    def job(self, name: str, steps: Sequence[str]) -> Any:
        # Steps share the workers of one process. A process for each step would add seconds and gain nothing.
        return dg.define_asset_job(
            name,
            [self.by_step[step] for step in steps],
            executor_def=dg.in_process_executor,
            description="Builds whatever is stale, from raw text to shards.",
        )


def build_assets(config: Config, prefix: list[str], languages: list[str], graph: Graph | None = None) -> Assets:
    """With a `graph` that is open already, the assets build that, and only its languages are partitions."""
    steps = steps_of(config)
    keys = {name: dg.AssetKey([*prefix, name]) for name in steps}
    partitions = dg.StaticPartitionsDefinition(graph.run.languages if graph else languages)
    resource = "_".join([*prefix, "pipeline"])
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # Backfill policies.
        assets = {name: build_asset(name, steps[name], config, keys, partitions, languages, resource) for name in steps}
    return Assets(assets, {resource: session_resource(config, keys, languages, graph)})


def build_definitions(
    config: Config | str | os.PathLike[str] | None = None, key_prefix: str | Sequence[str] | None = None
) -> dg.Definitions:
    """The assets, checks, job, schedule and sensor. Pipelines with different prefixes can be merged."""
    config = config if isinstance(config, Config) else load_config(config)
    prefix = key_prefix.split("/") if isinstance(key_prefix, str) else list(key_prefix or ())
    languages = known_languages(config)
    assets = build_assets(config, prefix, languages)
    job = assets.job("_".join([*prefix, "build_shards"]), list(assets.by_step))
    automation = Automation(config, job, languages)
    return dg.Definitions(
        assets=list(assets.by_step.values()),
        jobs=[job],
        schedules=automation.schedules("_".join([*prefix, "refresh_shards"])),
        sensors=[automation.sensor("_".join([*prefix, "files_changed"]))],
        resources=assets.resources,
    )


def standalone_definitions() -> dg.Definitions:
    """For a code location that holds nothing else, where the executor is ours to choose."""
    return dg.Definitions.merge(build_definitions(), dg.Definitions(executor=dg.in_process_executor))
