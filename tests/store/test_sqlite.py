import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import event as sql_event
from sqlalchemy import exc

from app.store import database as database_module
from app.store.database import Database
from app.store.fits import active_users
from app.store.log import read_log
from tests.samples import arrival, event

GROWTH = """
import psutil, sys
from app.store.ingest import record_events
from app.store.migrate import open_database

database, process = open_database(sys.argv[1]), psutil.Process()
rows = [{"user_id": "ada", "item_id": "a", "timestamp": n} for n in range(3_000)]
database.apply(record_events, rows)
before = process.memory_info().rss
for size in range(2_900, 3_000):
    database.apply(record_events, rows[:size])
print((process.memory_info().rss - before) >> 20)
"""


def test_batches_of_many_sizes_hold_no_more_memory(tmp_path):
    command = [sys.executable, "-c", GROWTH, f"sqlite:///{tmp_path}/a.db"]
    assert int(subprocess.check_output(command)) < 25


def test_nobody_writes_between_a_commit_and_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(database_module, "BUSY_SECONDS", 0.05)
    url = f"sqlite:///{tmp_path}/a.db"
    with closing(Database(url)) as one, closing(Database(url)) as other, one.write() as connection:
        connection.connection.driver_connection.commit()  # SQLite's own lock is now free
        with pytest.raises(exc.TimeoutError), other.write():
            pass


def test_the_log_reads_the_same_in_whatever_order_sqlite_scans(sqlite_service):
    service = sqlite_service
    service.post("/events", [event(user, item) for user in "xyz" for item in "abcde"])
    service.post("/arrivals", [arrival(user, [item], 9e4) for user in "xyz" for item in "abc"])

    def read():
        with service.database.read() as connection:
            visits = read_log(connection, np.arange(1, 4), service.settings.visit_rules).visits
            return visits.items.tolist(), active_users(connection).keys.tolist()

    before = read()
    service.database.close()
    sql_event.listen(
        service.database.backend.engine,
        "connect",
        lambda connection, _: connection.execute("PRAGMA reverse_unordered_selects = ON"),
    )
    assert read() == before


def test_a_backup_leaves_an_older_schema_as_it_is(sqlite_shell, tmp_path):
    source, copy = tmp_path / "test.db", tmp_path / "copy.db"
    with pytest.raises(SystemExit, match="there is no database"):
        sqlite_shell.run("backup", copy)
    with closing(sqlite3.connect(source)) as connection:
        connection.execute("CREATE TABLE old (n)")
    with pytest.raises(SystemExit, match="in use"):
        sqlite_shell.run("backup", source)
    sqlite_shell.run("backup", copy)
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("SELECT name FROM sqlite_master").fetchall() == [("old",)]
    assert copy.stat().st_mode & 0o077 == 0
