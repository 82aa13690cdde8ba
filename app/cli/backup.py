"""system2 backup"""

import sqlite3
from contextlib import closing
from pathlib import Path

from app.cli.settings import load_settings
from app.cli.start import unwind_on_sigterm
from app.errors import OperatorError
from app.files.exporting import drafting
from app.store.database import Database, cause
from app.store.sqlite import SQLite


def run(file: Path) -> None:
    """It does not migrate, so that a copy made before an upgrade opens in the old release."""
    unwind_on_sigterm(exit_code=143)
    with closing(Database(load_settings().database_url.get_secret_value())) as database:
        source = database.backend
        if not isinstance(source, SQLite):
            raise OperatorError("backup is for SQLite: use `pg_dump -Fc` for PostgreSQL")
        if not source.path.is_file():
            raise OperatorError(f"there is no database at {source.path}: set SYSTEM2_DATABASE_URL")
        own_files = [Path(f"{source.path}{ending}") for ending in ("", "-wal", "-shm", "-lock")]
        if file.resolve() in own_files or Path(f"{file}-wal").exists():
            raise OperatorError(f"{file} belongs to a database in use: choose another name")
        if file.is_file() and file.stat().st_size and not _is_database(file):
            raise OperatorError(
                f"{file} is there already, and is no earlier backup: choose another name"
            )
        with drafting(file) as draft:
            try:
                source.copy_to(draft)
            except sqlite3.DatabaseError as error:
                raise OperatorError(f"cannot copy {source.path}: {cause(error)}") from None
    print(f"Wrote {file.stat().st_size / 2**20:,.1f} MiB to {file}.")


def _is_database(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(6) == b"SQLite"
