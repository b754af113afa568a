"""Dagster definitions for a config."""

import os
from collections.abc import Sequence

import dagster as dg

from tokenize_pipeline.config import Config, load_config
from tokenize_pipeline.orchestration.assets import build_assets
from tokenize_pipeline.orchestration.automation import build_schedules, build_sensors
from tokenize_pipeline.orchestration.catalog import Catalog
from tokenize_pipeline.orchestration.retraining import build_retraining
from tokenize_pipeline.orchestration.session import Session, session_resource
from tokenize_pipeline.steps.languages import known_languages

# Steps share the workers of one process. A process for each step would add seconds and gain nothing.
# A step that fails for one language gives its output first, so that the others go on.
_EXECUTOR = dg.in_process_executor.configured(
    {"step_dependency_config": {"require_upstream_step_success": False}}, name="in_process"
)


def asset_definitions(catalog: Catalog, session: Session | None = None) -> dg.Definitions:
    assets = build_assets(catalog)
    job = dg.define_asset_job(
        catalog.build_job,
        assets,
        executor_def=_EXECUTOR,
        description="Builds whatever is stale, from raw text to shards. New data never changes the vocabulary.",
    )
    return dg.Definitions(assets, jobs=[job], resources={catalog.resource: session_resource(catalog, session)})


def build_definitions(
    config: Config | str | os.PathLike[str] | None = None, key_prefix: str | Sequence[str] | None = None
) -> dg.Definitions:
    """The assets, checks, jobs, schedule and sensors. Pipelines with different prefixes can be merged."""
    config = config if isinstance(config, Config) else load_config(config)
    prefix = key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix or ()
    catalog = Catalog(config, known_languages(config), tuple(prefix))
    others = dg.Definitions(
        jobs=build_retraining(catalog), schedules=build_schedules(catalog), sensors=build_sensors(catalog)
    )
    return dg.Definitions.merge(asset_definitions(catalog), others)


def standalone_definitions() -> dg.Definitions:
    """For a code location that holds nothing else, where the executor is ours to choose."""
    return dg.Definitions.merge(build_definitions(), dg.Definitions(executor=_EXECUTOR))
