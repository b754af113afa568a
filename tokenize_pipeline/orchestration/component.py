"""The pipeline as a Dagster Component."""

import dagster as dg

from tokenize_pipeline.orchestration.factory import build_definitions


class TokenizePipelineComponent(dg.Component, dg.Model, dg.Resolvable):
    """Raw text to training shards. `config` is the path of a pipeline.yaml, from the component's folder."""

    config: str = "pipeline.yaml"
    key_prefix: str | None = None

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_definitions(context.path / self.config, self.key_prefix)
