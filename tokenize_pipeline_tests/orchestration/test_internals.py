import inspect

import dagster as dg
from dagster._core.execution.backfill import PartitionBackfill
from dagster._daemon import cli, controller

from tokenize_pipeline.orchestration.internals import keep_connected
from tokenize_pipeline_tests.lab import wait_for


def test_a_reader_such_as_the_ui_sees_each_event_as_it_is_written(tmp_path):
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    with (
        dg.DagsterInstance.from_config(str(tmp_path)) as writer,
        dg.DagsterInstance.from_config(str(tmp_path)) as reader,
        keep_connected(writer),
    ):
        run, seen = writer.add_run(dg.DagsterRun("job")), []
        writer.report_engine_event("first", run)
        reader.watch_event_logs(run.run_id, None, lambda event, _: seen.append(event.message))
        for message in ("second", "third"):
            writer.report_engine_event(message, run)
            wait_for(lambda: message in seen, 10)  # noqa: B023
        assert seen == ["first", "second", "third"]


def test_the_names_that_only_a_server_would_miss_are_still_there():
    """The other internals are used by every run, so the tests of the definitions fail when one moves."""
    assert controller.DEFAULT_DAEMON_INTERVAL_SECONDS > 1
    assert "DEFAULT_DAEMON_INTERVAL_SECONDS" in inspect.getsource(controller.create_daemon_of_type)
    assert "instance_ref" in [option.name for option in cli.run_command.params]
    assert "asset_selection" in inspect.signature(PartitionBackfill).parameters
