"""Connections and transactions on SQLite and PostgreSQL."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, Row, create_engine, event, exc, make_url

from app.errors import OperatorError

AnyRow = Row[*tuple[Any, ...]]

T = TypeVar("T")

BUSY_SECONDS = 15
WRITERS_TURN_SECONDS = 0.01  # between the transactions of a long job, for those who wait
# What the database or its pool raises when it is down, busy or full.
UNAVAILABLE = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError, sqlite3.OperationalError)
_SQLITE_PRAGMAS = (
    "synchronous = FULL",
    "secure_delete = ON",
    # A batch touches a page for each of its users. The defaults would spill the cache and
    # checkpoint on every one.
    "cache_size = -24000",
    "wal_autocheckpoint = 12000",
    "journal_size_limit = 67108864",
)


def cause(error: BaseException) -> str:
    """An error's first line, without the SQL or the values."""
    original = getattr(error, "orig", None) or error
    return (str(original).strip().splitlines() or [type(original).__name__])[0]


def passwords_in(url: str) -> list[str]:
    parsed = _parse(url)
    given = parsed.password, parsed.query.get("password"), os.environ.get("PGPASSWORD")
    return [str(password) for password in given if password]


class Database:
    def __init__(self, url: str) -> None:
        self._url, parsed = url, _parse(url)
        self.is_sqlite = parsed.get_backend_name() == "sqlite"
        self._engine = _sqlite_engine(parsed) if self.is_sqlite else _postgresql_engine(parsed)
        # Threads queue here, because SQLite's own busy wait sleeps and serves nobody in turn.
        self._writer_turn = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that sees one moment of the database."""
        with self._engine.connect() as connection:
            if not self.is_sqlite:
                connection.execution_options(isolation_level="REPEATABLE READ")
            with connection.begin():
                yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends.

        Writers lock rows in one order: jobs, catalogue, then users by id.
        """
        turn: AbstractContextManager[None] = self._turn() if self.is_sqlite else nullcontext()
        with (
            turn,
            self._engine.connect() as connection,
            connection.execution_options(writes=True).begin(),
        ):
            yield connection

    def apply(self, verb: Callable[[Connection, Any], T], argument: Any) -> T:
        """Run one verb in a write transaction of its own."""
        with self.write() as connection:
            return verb(connection, argument)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._writer_turn.acquire(timeout=BUSY_SECONDS):
            raise exc.TimeoutError("the database is busy")
        try:
            yield
        finally:
            self._writer_turn.release()

    def close(self) -> None:
        self._engine.dispose()

    def __reduce__(self) -> tuple[Callable[[str], "Database"], tuple[str]]:
        """Sent to a cluster's worker, it stands for that process's connections."""
        return _shared_in_process, (self._url,)


@cache
def _shared_in_process(url: str) -> Database:
    return Database(url)


def _parse(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise OperatorError(
            "SYSTEM2_DATABASE_URL is not a URL: use sqlite:///FILE or postgresql://USER@HOST/NAME"
        ) from None
    backend = parsed.get_backend_name()
    if backend in ("postgres", "postgresql"):
        if "@" in (parsed.host or ""):  # the rest of a password, which an error would print
            raise OperatorError("SYSTEM2_DATABASE_URL: write an @ in the password as %40")
        return parsed.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise OperatorError(f"SYSTEM2_DATABASE_URL: {backend} is not SQLite or PostgreSQL")
    if parsed.database in (None, "", ":memory:"):
        raise OperatorError("SYSTEM2_DATABASE_URL: the worker cannot share an in-memory database")
    folder = Path(str(parsed.database)).absolute().parent
    if not parsed.query and not folder.is_dir():
        raise OperatorError(f"SYSTEM2_DATABASE_URL: the folder {folder} does not exist")
    return parsed.set(drivername="sqlite")


def _engine(url: URL, **options: Any) -> Engine:
    return create_engine(url, pool_timeout=BUSY_SECONDS, hide_parameters=True, **options)


def _postgresql_engine(url: URL) -> Engine:
    # A server that has gone silent must give an error, not a request that hangs.
    patience = {
        "connect_timeout": 5,
        "tcp_user_timeout": BUSY_SECONDS * 1000,
        "keepalives_idle": 10,
    }
    options = {name: value for name, value in patience.items() if name not in url.query}
    engine = _engine(url, pool_size=5, max_overflow=10, pool_pre_ping=True, connect_args=options)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(f"SET lock_timeout = '{BUSY_SECONDS}s'")
        # A plan kept from when a table was small would go on scanning it during a bulk load.
        connection.execute("SET plan_cache_mode = force_custom_plan")
        connection.commit()

    return engine


def _sqlite_engine(url: URL) -> Engine:
    if sqlite3.sqlite_version_info < (3, 37):  # before it, group_concat ends at a zero byte
        raise OperatorError(
            f"this Python has SQLite {sqlite3.sqlite_version}: use 3.37 or later, or PostgreSQL"
        )
    options = {"timeout": BUSY_SECONDS, "isolation_level": None}
    pool = {"pool_size": 6, "max_overflow": 40, "pool_use_lifo": True}
    serialise = partial(json.dumps, ensure_ascii=False)
    engine = _engine(url, connect_args=options, json_serializer=serialise, **pool)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        _when_free(connection, "PRAGMA journal_mode = WAL")
        for pragma in _SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that turns writer fails at once if it is behind, so writers lock up front.
        writes = connection.get_execution_options().get("writes")
        driver: Any = connection.connection.driver_connection
        _when_free(driver, "BEGIN IMMEDIATE") if writes else driver.execute("BEGIN")

    return engine


def _when_free(connection: sqlite3.Connection, statement: str) -> None:
    """Retry a statement that needs the write lock.

    SQLite's own wait backs off to 100 ms, and so misses the gaps between a bulk writer's
    transactions. It also does not cover processes that switch a new file to WAL together.
    """
    deadline = time.monotonic() + BUSY_SECONDS
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        while True:
            try:
                connection.execute(statement)
                return
            except sqlite3.OperationalError as error:
                if (
                    error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY
                    or time.monotonic() > deadline
                ):
                    raise
                time.sleep(0.002)
    finally:
        connection.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
