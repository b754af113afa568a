"""Dagster's daemon, as `ui` starts it."""

from dagster._daemon import cli, controller

if __name__ == "__main__":
    # A backfill takes several steps, and Dagster has no setting for the half minute that it waits after each.
    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = 1
    cli.main()
