"""Kills, stalls and starves a service under load, and checks that nothing is lost."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

from app.cli import whole_number
from benchmarks import faults
from benchmarks.postgres import throw_away_postgres
from benchmarks.table import header, row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=whole_number(1, 10_000), default=100)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], action="append")
    options = parser.parse_args()
    header("database", "fault", "result")
    for name in options.database or ["sqlite", "postgresql"]:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            postgres = stack.enter_context(throw_away_postgres()) if name == "postgresql" else None

            def database(
                number: int, postgres: faults.Postgres | None = postgres, folder: Path = folder
            ) -> str:
                return postgres.new_database() if postgres else f"sqlite:///{folder}/{number}.db"

            row(
                name,
                "4 API processes and 2 workers start at once",
                faults.crowded_start(database(1)),
            )
            row(name, f"{options.kills} kills", faults.kills(database(2), options.kills))
            row(name, "SIGTERM", faults.drain(database(3)))
            row(name, "a worker dies or stalls", faults.takeover(database(4)))
            if postgres:
                row(name, "the server crashes", faults.restart(database(5), postgres))
            else:
                row(name, "a backup under load", faults.backup(database(5)))
            row(name, "a full disk", faults.full_disk(name))


if __name__ == "__main__":
    main()
