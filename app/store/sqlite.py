"""Connections to a SQLite file, and whose turn it is to write."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, create_engine, event, exc

from app.errors import OperatorError

_PRAGMAS = (
    "synchronous = FULL",
    "fullfsync = ON",  # on macOS, a plain fsync leaves the data in the drive's cache
    "secure_delete = ON",
    # A batch touches a page for each of its users. The defaults would spill the cache and
    # checkpoint on every one.
    "cache_size = -24000",
    "wal_autocheckpoint = 12000",
    "journal_size_limit = 67108864",
)
_LOCK_POLL_SECONDS = 0.002  # short enough to find the gaps between a bulk writer's transactions
_READERS_WAIT_MILLISECONDS, _RETRY_SECONDS = 100, 5


class SQLite:
    def __init__(self, url: URL, busy_seconds: int) -> None:
        if sqlite3.sqlite_version_info < (3, 37):  # before it, group_concat ends at a zero byte
            raise OperatorError(
                f"this Python has SQLite {sqlite3.sqlite_version}: use 3.37 or later, or PostgreSQL"
            )
        self.path = Path(str(url.database).removeprefix("file:")).resolve()
        self._busy_seconds = busy_seconds
        self._retry: threading.Timer | None = None
        self._thread_turn = threading.RLock()
        # Any account that may write the database must be able to take its turn.
        self._process_turn = FileLock(f"{self.path}-lock", mode=0o666)
        self.engine = create_engine(
            url,
            connect_args={"timeout": busy_seconds, "isolation_level": None},
            json_serializer=partial(json.dumps, ensure_ascii=False),
            hide_parameters=True,
            pool_size=6,
            max_overflow=40,
            pool_use_lifo=True,
            pool_timeout=busy_seconds,
        )
        event.listen(self.engine, "connect", self._configure)

    def _configure(self, connection: sqlite3.Connection, _: object) -> None:
        if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            with self._turn():  # processes that switch together would fail
                connection.execute("PRAGMA journal_mode = WAL")
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Held through each commit and the checkpoint that may follow it.

        SQLite's own lock ends before that checkpoint. Up to 3.51.2, a write that starts then can
        corrupt the file: https://sqlite.org/wal.html#walresetbug
        """
        with ExitStack() as held:
            if not self._thread_turn.acquire(timeout=self._busy_seconds):
                raise exc.TimeoutError("the database is busy")
            held.callback(self._thread_turn.release)
            try:
                self._process_turn.acquire(self._busy_seconds, _LOCK_POLL_SECONDS)
            except Timeout:
                raise exc.TimeoutError("the database is busy") from None
            except OSError as error:
                raise sqlite3.OperationalError(str(error)) from None
            held.callback(self._process_turn.release)
            yield

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        with self.engine.connect() as connection, connection.begin():
            driver: Any = connection.connection.driver_connection
            driver.execute(begin)
            yield connection

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        # A reader that turns writer fails at once if it is behind, so writers lock up front.
        with self._turn(), self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    def flush_deletions(self) -> None:
        """Deleted rows stay in the file and in its write-ahead log until a checkpoint."""
        if self._retry:
            self._retry.cancel()
        if not self._checkpoint():
            self._retry = threading.Timer(_RETRY_SECONDS, self.flush_deletions)
            self._retry.daemon = True
            self._retry.start()

    def _checkpoint(self) -> bool:
        """False if a long read, such as an export, still needs the old pages."""
        with (
            suppress(exc.TimeoutError, sqlite3.OperationalError),
            self._turn(),
            closing(self.engine.raw_connection()) as connection,
        ):
            cursor = connection.cursor()
            cursor.execute(f"PRAGMA busy_timeout = {_READERS_WAIT_MILLISECONDS}")
            try:
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                [(was_blocked, _, _)] = cursor.fetchall()
                return not was_blocked
            finally:
                cursor.execute(f"PRAGMA busy_timeout = {self._busy_seconds * 1000}")
        return False

    def copy_to(self, target: Path) -> None:
        """As of one moment. SQLite's backup command would start again at every write."""
        with closing(self.engine.raw_connection()) as connection:
            connection.cursor().execute("VACUUM INTO ?", [str(target)])
