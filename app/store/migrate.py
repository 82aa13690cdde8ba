"""Brings a database to this release's schema."""

from pathlib import Path

from sqlalchemy import Connection, exc, inspect, text

from app.errors import OperatorError
from app.store.database import UNAVAILABLE, Database, cause
from app.store.dialect import lock_for_migration
from app.store.postgresql import USE_UTF8, narrow_encoding

HEAD = "0007"
VERSION_TABLE = "system2_version"

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the migrations inside the package; a checkout has them beside it.
MIGRATIONS = next(
    p / "migrations" for p in (_PACKAGE, _PACKAGE.parent) if (p / "migrations").is_dir()
)


def open_database(url: str) -> Database:
    database = Database(url)
    try:
        with database.read() as connection:
            current = _revision(connection) == HEAD
        if not current:
            with database.write() as connection:
                upgrade(connection, HEAD)
    except (*UNAVAILABLE, exc.DatabaseError) as error:
        raise OperatorError(f"cannot open the database: {cause(error)}") from None
    return database


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))


def upgrade(connection: Connection, target: str) -> None:
    from alembic import command  # slow to import, and most starts have nothing to migrate
    from alembic.config import Config

    lock_for_migration(connection)
    revision = _revision(connection)
    if revision is None and (encoding := narrow_encoding(connection)):
        raise OperatorError(f"the database's encoding is {encoding}, not UTF8: {USE_UTF8}")
    if revision is not None and revision > HEAD:
        raise OperatorError(
            f"the database has schema {revision}, written by a newer release; this release reads "
            f"up to {HEAD}. Upgrade system2"
        )
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, target)
