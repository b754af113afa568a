"""The names under which one pipeline appears in Dagster."""

import functools
from dataclasses import dataclass

import dagster as dg

from tokenize_pipeline.config import Config
from tokenize_pipeline.steps.graph import Step, steps_of

LOCATION = "tokenize_pipeline"  # The code location of `ui` and of workspace.yaml.


@dataclass(frozen=True)
class Catalog:
    config: Config
    languages: list[str]  # The partitions.
    prefix: tuple[str, ...] = ()

    @functools.cached_property
    def steps(self) -> dict[str, Step]:
        return steps_of(self.config)

    @functools.cached_property
    def keys(self) -> dict[str, dg.AssetKey]:
        return {name: dg.AssetKey([*self.prefix, name]) for name in self.steps}

    @property
    def resource(self) -> str:
        return self.named("pipeline")

    @property
    def build_job(self) -> str:
        return self.named("build_shards")

    @property
    def retrain_job(self) -> str:
        return self.named("retrain_tokenizer")

    def named(self, name: str) -> str:
        return "_".join([*self.prefix, name])

    def partition(self, step: str, language: str) -> str | None:
        return None if self.steps[step].is_shared else language
