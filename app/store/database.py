"""The database, whichever it is: transactions, and what its failures mean."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Row, exc, make_url

from app.errors import OperatorError
from app.store.postgresql import PostgreSQL
from app.store.sqlite import SQLite

AnyRow = Row[*tuple[Any, ...]]

T = TypeVar("T")

BUSY_SECONDS = 15
WRITERS_TURN_SECONDS = 0.01  # between the transactions of a long job, for those who wait
# What the database or its pool raises when it is down, busy or full.
UNAVAILABLE = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError, sqlite3.OperationalError)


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
        self.backend = (SQLite if self.is_sqlite else PostgreSQL)(parsed, BUSY_SECONDS)

    def read(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one moment of the database."""
        return self.backend.read()

    def write(self) -> AbstractContextManager[Connection]:
        """A transaction that is on disk when the block ends.

        Writers lock in one order: merges, jobs, catalogue, then users by id.
        """
        return self.backend.write()

    def apply(self, verb: Callable[[Connection, Any], T], argument: Any) -> T:
        """Run one verb in a write transaction of its own."""
        with self.write() as connection:
            return verb(connection, argument)

    def is_read_only(self) -> bool:
        return isinstance(self.backend, PostgreSQL) and self.backend.is_read_only()

    def flush_deletions(self) -> None:
        """Take deleted rows out of SQLite's files: now, or as soon as no older read needs them."""
        if isinstance(self.backend, SQLite):
            self.backend.flush_deletions()

    def close(self) -> None:
        self.backend.engine.dispose()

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
