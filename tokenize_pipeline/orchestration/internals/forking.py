"""Starting runs as forks of a process that has made their imports already. Dagster would start each from nothing."""

import multiprocessing
import multiprocessing.forkserver
import sys

from dagster._grpc.server import DagsterApiServer

# None of them reads the config or starts a thread.
IMPORTS = [
    "dagster._grpc.impl",
    "dagster._core.storage.legacy_storage",
    "dagster._core.storage.schedules",
    "dagster._core.storage.defs_state.blob_storage_state_storage",
    "dagster._core.storage.local_compute_log_manager",
    "upath.core",
    "tokenize_pipeline.orchestration.factory",
    "tokenize_pipeline.steps.trained_tokenizer.making",
    "tokenize_pipeline.steps.tokenized_documents.driver",
    "tokenize_pipeline.orchestration.internals.before_forking",
]


def fork_runs() -> None:
    """Call it while a code server loads the definitions."""
    # A run loads them too. On macOS, the system's own libraries are not safe in a forked process.
    if multiprocessing.parent_process() is None and sys.platform == "linux":
        forking = multiprocessing.get_context("forkserver")
        forking.set_forkserver_preload(IMPORTS)
        multiprocessing.forkserver.ensure_running()
        # The server has set its own already, and a property of the class goes before that.
        DagsterApiServer._mp_ctx = property(lambda _: forking)  # type: ignore[assignment]
