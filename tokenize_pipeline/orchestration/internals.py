"""All that we use of Dagster beyond its public API. Its minor version is pinned, and a test fails when any moves."""

import contextlib
import json
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
from dagster._core.definitions import data_version as versions
from dagster._core.definitions.source_asset import SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS

DATA_VERSION_TAG = versions.DATA_VERSION_TAG
# The tables of an event log that hold a materialization, with the column.
_EVENT_COLUMNS = {"event_logs": "event", "asset_keys": "last_materialization"}


def silent_output() -> dg.Output[None]:
    """Lets the steps downstream run, and reports no materialization.

    Dagster's own would give all the partitions of a run one data version, and report failed ones as materialized.
    """
    return dg.Output(None, output_name="result", metadata={SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION: True})


def provenance(context: dg.AssetExecutionContext) -> dict[str, str]:
    """The tags from which Dagster calls an asset unsynced: if its code version differs, or an input changed since."""
    spec = context.assets_def.get_asset_spec()
    tags = {versions.CODE_VERSION_TAG: spec.code_version or "", versions.DATA_VERSION_IS_USER_PROVIDED_TAG: "true"}
    parents = [dependency.asset_key for dependency in spec.deps]
    records = context.instance.get_asset_records(parents) if parents else []
    latest = {record.asset_entry.asset_key: record.asset_entry.last_materialization_record for record in records}
    for parent in parents:
        event = latest.get(parent)
        version = versions.extract_data_version_from_entry(event.event_log_entry) if event else None
        tags[versions.get_input_data_version_tag(parent)] = (version or versions.DEFAULT_DATA_VERSION).value
        tags[versions.get_input_event_pointer_tag(parent)] = (
            str(event.storage_id) if event else versions.NULL_EVENT_POINTER
        )
    return tags


def selected_assets(context: dg.AssetExecutionContext) -> set[dg.AssetKey]:
    """Of the whole run, and not only of this step."""
    return set(context.job_def.asset_layer.selected_asset_keys)


def backfill_assets(context: dg.AssetExecutionContext) -> set[dg.AssetKey]:
    """Of the whole backfill, if the run is one step of one."""
    backfill_id = context.run.tags.get("dagster/backfill")
    backfill = context.instance.get_backfill(backfill_id) if backfill_id else None
    return set(backfill.asset_selection or ()) if backfill else set()


def server_arguments(instance: dg.DagsterInstance) -> list[str]:
    """Those that make one of Dagster's servers use this instance, with the settings that we gave it in memory."""
    return ["--instance-ref", dg.serialize_value(instance.get_ref())]


def run_daemon() -> None:
    from dagster._daemon import cli, controller

    # A backfill takes several steps, and Dagster has no setting for the half minute that it waits after each.
    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = 1
    cli.main()


def edit_previews(home: Path, edit: Callable[[str, str], str]) -> bool:
    """Give each materialization's preview and path to `edit`, and store the preview that it returns.

    What is replaced is overwritten on the disk. False if the home has no event log in SQLite.
    """

    def rewrite(event: str) -> str:
        def visit(node: dict[str, Any]) -> dict[str, Any]:
            entries = {entry["label"]: entry["entry_data"] for entry in node.get("metadata_entries") or ()}
            if "text" in entries.get("preview", ()) and "path" in entries.get("path", ()):
                entries["preview"]["text"] = edit(entries["preview"]["text"], entries["path"]["path"])
            return node

        edited = json.loads(event, object_hook=visit)
        return event if edited == json.loads(event) else json.dumps(edited, sort_keys=True)

    databases = sorted((home / "history/runs").glob("*.db"))
    for database in databases:
        with contextlib.closing(sqlite3.connect(database, SQLITE_BUSY_TIMEOUT_SECONDS, isolation_level=None)) as log:
            log.create_function("rewrite", 1, rewrite)
            tables = {name for (name,) in log.execute("SELECT name FROM sqlite_master")}
            for table, column in _EVENT_COLUMNS.items():
                if table in tables:
                    changed = f"""{column} LIKE '%"preview"%' AND {column} != rewrite({column})"""
                    log.execute(f"UPDATE {table} SET {column} = rewrite({column}) WHERE {changed}")
            if log.total_changes:
                log.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    return bool(databases)


@contextlib.contextmanager
def keep_connected(instance: dg.DagsterInstance) -> Iterator[None]:
    """Quicker writes to an SQLite event log. Use it only on an instance of ours.

    For each event Dagster makes two engines, compiles its SQL again and syncs the disk several times.
    """
    storage: Any = instance.event_log_storage
    if type(storage) is not SqliteEventLogStorage or "_connect" in vars(storage):
        yield
        return
    connections: dict[str, sqlalchemy.Connection] = {}
    lock = threading.RLock()  # An interrupt can leave it held by the thread that then records the interrupt.

    @contextlib.contextmanager
    def connect(shard: str) -> Iterator[sqlalchemy.Connection]:
        with lock:
            if shard not in connections:
                connections[shard] = _open(storage, shard)
            connection = connections[shard]
            changes = connection.connection.total_changes
            with connection.begin():
                yield connection
            if connection.connection.total_changes != changes:
                os.utime(storage.path_for_shard(shard))  # The UI watches this file, but the write went to its log.

    vars(storage)["_connect"] = connect
    try:
        yield
    finally:
        with lock:
            del vars(storage)["_connect"]
            for connection in connections.values():
                connection.close()


def _open(storage: SqliteEventLogStorage, shard: str) -> sqlalchemy.Connection:
    engine = sqlalchemy.create_engine(
        storage.conn_string_for_shard(shard),
        poolclass=sqlalchemy.NullPool,
        connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS, "check_same_thread": False},
    )
    if shard not in storage._initialized_dbs:
        storage._initdb(engine)
        storage._initialized_dbs.add(shard)
    connection = engine.connect()
    # With a write-ahead log, a power cut can then lose the last events but cannot damage the database.
    connection.connection.execute("PRAGMA synchronous=NORMAL")
    return connection
