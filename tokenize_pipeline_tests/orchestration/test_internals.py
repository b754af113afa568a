import contextlib
import inspect
import sqlite3
import subprocess
import sys

import dagster as dg
from dagster._core.events import AssetMaterializationPlannedData, StepMaterializationData
from dagster._core.execution.backfill import PartitionBackfill
from dagster._daemon import cli, controller
from dagster._grpc.server import DagsterApiServer

from tokenize_pipeline.orchestration.internals.databases import batched, storage_settings
from tokenize_pipeline.orchestration.internals.forking import IMPORTS
from tokenize_pipeline_tests.lab import wait_for


def test_a_reader_such_as_the_ui_sees_each_event_as_it_is_written(tmp_path):
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    with (
        dg.DagsterInstance.local_temp(str(tmp_path), storage_settings(tmp_path)) as writer,
        dg.DagsterInstance.from_config(str(tmp_path)) as reader,
    ):
        run, seen = writer.add_run(dg.DagsterRun("job")), []
        writer.report_engine_event("first", run)
        reader.watch_event_logs(run.run_id, None, lambda event, _: seen.append(event.message))
        for message in ("second", "third"):
            writer.report_engine_event(message, run)
            wait_for(lambda: message in seen, 10)  # noqa: B023
        assert seen == ["first", "second", "third"]


def test_a_batch_of_events_leaves_the_same_rows_as_dagster_s_own_writes(tmp_path):
    def entry(number):
        made = dg.AssetMaterialization("ab"[number % 2], partition=f"p{number}", tags={"dagster/data_version": "v"})
        event = dg.DagsterEvent("ASSET_MATERIALIZATION", "job", event_specific_data=StepMaterializationData(made))
        if number % 3 == 0:
            planned = AssetMaterializationPlannedData(made.asset_key, made.partition)
            event = dg.DagsterEvent.build_asset_materialization_planned_event("job", "step", planned)
        return dg.EventLogEntry(None, 10, "", "run", 1e9 + number, dagster_event=None if number == 4 else event)

    def rows(home, settings):
        home.mkdir()
        with dg.DagsterInstance.local_temp(str(home), settings) as instance, batched(instance):
            for number in range(13):
                instance.store_event(entry(number))
        tables = {"event_logs": "*", "asset_event_tags": "*"}
        tables["asset_keys"] = "asset_key, last_materialization, last_run_id, last_materialization_timestamp"
        for name in ("run", "index"):
            with contextlib.closing(sqlite3.connect(home / f"history/runs/{name}.db")) as database:
                for table, columns in tables.items():
                    yield database.execute(f"SELECT {columns} FROM {table} ORDER BY 1").fetchall()

    ours = list(rows(tmp_path / "ours", storage_settings(tmp_path / "ours")))
    assert ours == list(rows(tmp_path / "stock", {}))
    assert list(map(len, ours)) == [13, 0, 0, 12, 7, 2]


def test_the_names_that_only_a_server_would_miss_are_still_there():
    """The other internals are used by every run, so the tests of the definitions fail when one moves."""
    assert controller.DEFAULT_DAEMON_INTERVAL_SECONDS > 1
    assert "DEFAULT_DAEMON_INTERVAL_SECONDS" in inspect.getsource(controller.create_daemon_of_type)
    assert "create_daemon_of_type(" in inspect.getsource(controller.create_daemons_from_instance)
    assert "self._mp_ctx.Process(" in inspect.getsource(DagsterApiServer.StartRun)
    assert "instance_ref" in [option.name for option in cli.run_command.params]
    assert "asset_selection" in inspect.signature(PartitionBackfill).parameters


def test_what_is_imported_before_runs_are_forked_exists_and_starts_no_thread():
    """The fork server would pass over a module that has moved."""
    program = f"import threading, {', '.join(IMPORTS)}; print(threading.active_count())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"
