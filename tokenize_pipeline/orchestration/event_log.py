"""Quicker writes to Dagster's SQLite event log. Other storage is left as it is.

For each event Dagster makes two engines, compiles its SQL again and syncs the disk several times, and a run has
two events for each language and asset. The method replaced here is internal to Dagster: its minor version is
pinned, and tests cover it.
"""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any

import dagster as dg
import sqlalchemy
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS


@contextlib.contextmanager
def keep_connected(instance: dg.DagsterInstance | None) -> Iterator[None]:
    storage: Any = instance and instance.event_log_storage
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
