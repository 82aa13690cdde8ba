"""Connections to PostgreSQL. They keep no state between transactions, so a pooler may swap them."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import URL, Connection, create_engine, event, exc
from sqlalchemy.engine import ExceptionContext

from app.errors import OperatorError

_READ_ONLY, _ENDED_FOR_IDLING, _UNTRANSLATABLE = "25006", "25P03", "22P05"
# SQL_ASCII stores whatever bytes it is sent.
_FULL_ENCODINGS = ("UTF8", "SQL_ASCII")
USE_UTF8 = "use a database made with `createdb --encoding UTF8 --template template0`"


class UnstorableText(OperatorError):
    """The database's encoding lacks one of the characters."""


class PostgreSQL:
    def __init__(self, url: URL, busy_seconds: int) -> None:
        self._busy_seconds = busy_seconds
        # A server that has gone silent must give an error, not a request that hangs.
        patience = {
            "connect_timeout": 5,
            "tcp_user_timeout": busy_seconds * 1000,
            "keepalives_idle": 10,
        }
        options = {name: value for name, value in patience.items() if name not in url.query}
        self.engine = create_engine(
            url,
            connect_args={**options, "client_encoding": "utf8", "prepare_threshold": None},
            hide_parameters=True,
            pool_size=5,
            max_overflow=10,
            pool_pre_ping=True,
            pool_timeout=busy_seconds,
        )
        event.listen(self.engine, "handle_error", _translate)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            connection.execution_options(isolation_level="REPEATABLE READ")
            with connection.begin():
                yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{self._busy_seconds}s'")
            yield connection

    def is_read_only(self) -> bool:
        with self.engine.connect() as connection:
            if connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "off":
                return False
        self.engine.dispose()  # the next connection may reach a new primary
        return True


def _translate(context: ExceptionContext) -> BaseException | None:
    error = context.original_exception
    state = getattr(error, "sqlstate", None)
    if state in (_READ_ONLY, _ENDED_FOR_IDLING):
        # After a failover, pooled connections would stay read-only for good.
        context.is_disconnect = True
        return exc.OperationalError(None, None, error)
    if state == _UNTRANSLATABLE:
        return UnstorableText(f"the database's encoding cannot hold this text: {USE_UTF8}")
    return None


def narrow_encoding(connection: Connection) -> str | None:
    """The database's encoding, if it cannot hold every script."""
    if connection.dialect.name != "postgresql":
        return None
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar_one()
    return None if encoding in _FULL_ENCODINGS else encoding
