"""The code location that `ui` loads."""

from tokenize_pipeline.orchestration.factory import standalone_definitions
from tokenize_pipeline.orchestration.internals.forking import fork_runs

fork_runs()
defs = standalone_definitions()
