"""Raw text to training shards for language models."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tokenize_pipeline.commands.run import RunFailed, RunResult, run
    from tokenize_pipeline.commands.status import status
    from tokenize_pipeline.config import Config, load_config
    from tokenize_pipeline.errors import PipelineError
    from tokenize_pipeline.loader.batches import collate
    from tokenize_pipeline.loader.dataset import TokenDataset
    from tokenize_pipeline.loader.sampler import MixtureSampler
    from tokenize_pipeline.orchestration.component import TokenizePipelineComponent
    from tokenize_pipeline.orchestration.factory import build_definitions

__all__ = [
    "Config",
    "MixtureSampler",
    "PipelineError",
    "RunFailed",
    "RunResult",
    "TokenDataset",
    "TokenizePipelineComponent",
    "build_definitions",
    "collate",
    "load_config",
    "run",
    "status",
]

# Imported on first use: a training job needs no Dagster, and a worker needs none of these.
_MODULES = {
    "config": ("Config", "load_config"),
    "errors": ("PipelineError",),
    "loader.batches": ("collate",),
    "loader.dataset": ("TokenDataset",),
    "loader.sampler": ("MixtureSampler",),
    "orchestration.component": ("TokenizePipelineComponent",),
    "orchestration.factory": ("build_definitions",),
    "commands.run": ("RunFailed", "RunResult", "run"),
    "commands.status": ("status",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
