"""Connections and transactions on SQLite and PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Row, create_engine, event, exc, make_url

from app.errors import OperatorError

AnyRow = Row[*tuple[Any, ...]]

BUSY_SECONDS = 15
# What the database or its pool raises when it is down, busy or full.
UNAVAILABLE = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)


def cause(error: BaseException) -> str:
    """An error's first line, without the SQL or the values."""
    original = getattr(error, "orig", None) or error
    return (str(original).strip().splitlines() or [type(original).__name__])[0]


class Database:
    def __init__(self, url: str) -> None:
        parsed = _parse(url)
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
    timeout = {} if "connect_timeout" in url.query else {"connect_timeout": 5}
    return _engine(url, pool_size=5, max_overflow=10, pool_pre_ping=True, connect_args=timeout)


def _sqlite_engine(url: URL) -> Engine:
    options = {"timeout": BUSY_SECONDS, "isolation_level": None}
    engine = _engine(url, pool_size=10, max_overflow=35, connect_args=options)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        _use_write_ahead_log(connection)
        connection.execute("PRAGMA synchronous = FULL")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that turns writer fails at once if it is behind, so writers lock up front.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """Processes that switch a new file together can fail whatever the busy timeout, so retry."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
