"""Dagster's daemon, as `ui` starts it."""

from tokenize_pipeline.orchestration.internals import run_daemon

if __name__ == "__main__":
    run_daemon()
