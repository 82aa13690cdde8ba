import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from app.errors import OperatorError
from app.store import identity
from app.store.database import Database
from app.store.ingest import record_events
from app.store.log import read_log
from app.store.migrate import HEAD, MIGRATIONS, VERSION_TABLE, open_database
from app.store.status import totals
from app.store.tables import metadata
from tests.samples import START, arrival, event


@pytest.mark.empty_database
def test_the_migrations_build_the_declared_schema(database_url):
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == HEAD
    with closing(open_database(database_url)) as database, database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_a_database_from_a_newer_release_is_refused(database_url):
    with closing(open_database(database_url)) as database, database.write() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(OperatorError, match=r"9999.*newer release"):
        open_database(database_url)


def test_identities_are_part_of_the_stored_format():
    # From: printf '1\0a\0' | b2sum -l 64
    assert (
        identity.of_event(None, 1, "a", None).to_bytes(8, signed=True).hex() == "8e1dd4fe8c6278e8"
    )
    assert identity.of_arrival(None, 1, "bab").to_bytes(8, signed=True).hex() == "282474d3094427dd"


def test_racing_writers_store_each_row_once(database_url):
    open_database(database_url).close()
    rows = [{"user_id": f"u{i % 17}", "item_id": f"i{i % 29}", "timestamp": i} for i in range(300)]

    def write(seed):
        shuffled, stored = random.Random(seed).sample(rows, len(rows)), 0
        with closing(Database(database_url)) as database:
            for start in range(0, len(rows), 20):
                with database.write() as connection:
                    stored += sum(record_events(connection, shuffled[start : start + 20]))
        return stored

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(write, range(4))) == 300
    with closing(Database(database_url)) as database, database.read() as connection:
        counted = totals(connection)
    assert (counted.users, counted.items, counted.events) == (17, 29, 300)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mysql://u:hunter2@localhost/db", "not SQLite or PostgreSQL"),
        ("hunter2", "not a URL"),
        ("sqlite://", "in-memory"),
        ("sqlite:////no/such/folder/a.db", "does not exist"),
        ("postgres://u:a@hunter2@localhost/db", "%40"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, cause):
    with pytest.raises(OperatorError, match=cause) as error:
        open_database(url)
    assert "hunter2" not in str(error.value)


def test_the_log_reads_back_as_it_was_written(service):
    weights, durations = [1e9, 0.1, 1e-30, 3], [0.000001, 366 * 86_400, 0, 12.5]
    rows = zip("abcd", weights, durations, strict=True)
    service.post("/events", [event(u, "x", 0.000007, weight=w, duration=d) for u, w, d in rows])
    service.post("/arrivals", [arrival("e", [], 1), arrival("e", ["y", "x"], 2, weights=[2, 0.5])])
    service.post("/arrivals", arrival("e", ["x"], 3, ended_at=START + 9))
    with service.database.read() as connection:
        visits = read_log(connection, np.arange(1, 6), service.settings.visit_rules).visits
    assert (visits.starts - START * 10**6).tolist() == [7] * 4 + [10**6, 2 * 10**6, 3 * 10**6]
    assert ((visits.ends - visits.starts) / 10**6).tolist() == [*durations, 0, 0, 6]
    assert visits.items.tolist() == [0, 0, 0, 0, 1, 0, 0]
    assert np.diff(visits.item_offsets).tolist() == [1, 1, 1, 1, 0, 2, 1]
    np.testing.assert_array_equal(visits.weights, np.float32([*weights, 2, 0.5, 1]))
