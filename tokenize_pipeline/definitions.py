"""The code location that workspace.yaml loads. It finds its config as the command line does."""

from tokenize_pipeline.orchestration.factory import standalone_definitions

defs = standalone_definitions()
