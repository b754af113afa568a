"""The SQLite databases of a Dagster home. The files are Dagster's own, and its stock classes open them too.

For each query those make a new engine, compile the SQL again and sync the disk. The ones here stay connected.
"""

import contextlib
import functools
import itertools
import json
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import dagster as dg
import sqlalchemy
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS, create_db_conn_string
from dagster._serdes import ConfigurableClassData

_RUNS, _EVENTS, _INDEX = "history", "history/runs", "index"
_MOST_OPEN_RUNS = 4
_FOR_EACH_PARTITION = (dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED, dg.DagsterEventType.ASSET_MATERIALIZATION)
# The tables of an event log that hold a materialization, with the column.
_EVENT_COLUMNS = {"event_logs": "event", "asset_keys": "last_materialization"}


def storage_settings(home: Path) -> dict[str, Any]:
    """The entries of a dagster.yaml that choose the classes below."""
    chosen = {"run_storage": (RunStorage, _RUNS), "event_log_storage": (EventLog, _EVENTS)}
    return {
        name: {"module": __name__, "class": kind.__name__, "config": {"base_dir": str(home / folder)}}
        for name, (kind, folder) in chosen.items()
    }


def _connect(url: str, synchronous: str) -> sqlalchemy.Connection:
    options = {"timeout": SQLITE_BUSY_TIMEOUT_SECONDS, "check_same_thread": False}
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=options)
    sqlalchemy.event.listen(engine, "connect", lambda opened, _: opened.execute(f"PRAGMA synchronous={synchronous}"))
    return engine.connect()


class RunStorage(SqliteRunStorage):
    def __init__(self, conn_string: str, inst_data: ConfigurableClassData | None = None) -> None:
        self._connection, self._lock = _connect(conn_string, "FULL"), threading.RLock()
        super().__init__(conn_string, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Mapping[str, Any]) -> Self:
        folder = config_value["base_dir"]
        if os.path.exists(f"{folder}/runs.db"):  # Dagster would load all its migrations only to find that out.
            return cls(create_db_conn_string(folder, "runs"), inst_data)
        return cls.from_local(folder, inst_data)

    @contextlib.contextmanager
    def connect(self) -> Iterator[sqlalchemy.Connection]:
        with self._lock, _transaction(self._connection):
            yield self._connection

    def statuses(self) -> dict[str, int]:
        """How many runs have each status, and how many backfills."""
        query = "SELECT status, count(*) FROM runs GROUP BY 1 UNION ALL "
        query += "SELECT 'backfill ' || status, count(*) FROM bulk_actions GROUP BY 1"
        with self._lock:
            return dict(self._connection.connection.execute(query))

    def dispose(self) -> None:
        with self._lock:
            self._connection.invalidate()  # It closes the file, and opens it again if it is used after all.


class EventLog(SqliteEventLogStorage):
    """Each run has a database, and one more is their index."""

    def __init__(self, base_dir: str, inst_data: ConfigurableClassData | None = None) -> None:
        self._connections: dict[str, sqlalchemy.Connection] = {}
        self._batch: list[dg.EventLogEntry] | None = None
        # An interrupt can leave it held by the thread that then records the interrupt.
        self._lock = threading.RLock()
        # Dagster asks for the schema with every event.
        for name in ("has_table", "_has_asset_key_index_cols_on_connection"):
            setattr(self, name, functools.cache(getattr(self, name)))
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Mapping[str, Any]) -> Self:
        return cls(config_value["base_dir"], inst_data)

    @contextlib.contextmanager
    def batching(self) -> Iterator[None]:
        self._batch = []
        try:
            yield
        finally:
            with self._lock:
                self._flush()
                self._batch = None

    def store_event(self, event: dg.EventLogEntry) -> None:
        with self._lock:
            if self._batch is not None and event.dagster_event_type in _FOR_EACH_PARTITION:
                self._batch.append(event)
            else:
                self._flush()
                super().store_event(event)

    def _flush(self) -> None:
        """It writes what `store_event` would, but an asset's own row only for its last event of each type."""
        if not self._batch:
            return
        events, self._batch = self._batch, []
        rows, insert = list(map(self._event_to_row, events)), SqlEventLogStorageTable.insert()
        for run_id, own in itertools.groupby(rows, lambda row: row["run_id"]):
            with self.run_connection(run_id) as connection:
                connection.execute(insert, list(own))
        with self.index_transaction() as connection:
            ids = [connection.execute(insert, row).lastrowid for row in rows]
            self._store_asset_event_tags(connection, events, ids)
            last = {(row["asset_key"], row["dagster_event_type"]): number for number, row in enumerate(rows)}
            for number in sorted(last.values()):
                self._store_asset_event(connection, events[number], ids[number])

    @contextlib.contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._lock:
            connection = self._connections.get(shard) or self._open(shard)
            changes = connection.connection.total_changes
            with _transaction(connection):
                yield connection
            if connection.connection.total_changes != changes:
                os.utime(self.path_for_shard(shard))  # The UI watches this file, but the write went to its log.

    def _open(self, shard: str) -> sqlalchemy.Connection:
        for oldest in [name for name in self._connections if name != _INDEX][:-_MOST_OPEN_RUNS]:
            self._connections.pop(oldest).close()
        # With a write-ahead log, a power cut can then lose the last events but cannot damage the database.
        connection = _connect(self.conn_string_for_shard(shard), "NORMAL")
        if not connection.connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchall():
            with contextlib.suppress(sqlite3.OperationalError):  # Another process is making it too.
                connection.connection.execute("PRAGMA journal_mode=WAL").fetchall()  # Or each table would be synced.
                connection.connection.execute("SELECT 1 FROM sqlite_master").fetchall()  # This holds the log open.
            self._initdb(connection.engine)
        self._connections[shard] = connection
        return connection

    def dispose(self) -> None:
        super().dispose()
        with self._lock:
            while self._connections:
                self._connections.popitem()[1].close()


def batched(instance: dg.DagsterInstance) -> AbstractContextManager[None]:
    """Events for many partitions are stored together at the end, if the event log is ours."""
    log = instance.event_log_storage
    return log.batching() if isinstance(log, EventLog) else contextlib.nullcontext()


def _transaction(connection: sqlalchemy.Connection) -> AbstractContextManager[object]:
    return contextlib.nullcontext() if connection.in_transaction() else connection.begin()


@contextlib.contextmanager
def synced_at_the_end(folder: Path) -> Iterator[None]:
    """For databases that nobody else uses yet. SQLite would sync the disk for each of their hundred indexes."""

    def unsync(connection: sqlalchemy.Connection) -> None:
        if str(connection.engine.url.database).startswith(f"{folder}/"):
            connection.connection.execute("PRAGMA synchronous=OFF")

    sqlalchemy.event.listen(sqlalchemy.Engine, "engine_connect", unsync)
    try:
        yield
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "engine_connect", unsync)
    for database in folder.rglob("*.db"):
        with database.open("rb") as file:
            os.fsync(file.fileno())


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

    databases = sorted((home / _EVENTS).glob("*.db"))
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
