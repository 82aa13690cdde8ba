"""A throw-away PostgreSQL server, for the tests and the benchmarks."""

import itertools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

from app.cli.local import free_port


def find_programs() -> Path | None:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (debian[-1] if debian else None)
    return Path(initdb).resolve().parent if initdb else None


class Postgres:
    def __init__(self, programs: Path, folder: Path, durable: bool) -> None:
        self._programs, self._folder, self._durable = programs, folder, durable
        self._port, self._numbers = free_port(), itertools.count()
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--auth=trust", "--username=system2", "-E", "UTF8", "--no-locale", "-N")

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(self._programs / program), "-D", "data", *arguments]
        subprocess.run(
            command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )

    def start(self) -> None:
        options = f"-h 127.0.0.1 -p {self._port} -k '' -c fsync={self._durable}"
        self._run("pg_ctl", "start", "--wait", "--log=server.log", "-o", options)

    def stop(self) -> None:
        """As abrupt as a crash: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    def is_running(self) -> bool:
        return (self._folder / "data/postmaster.pid").exists()

    def new_database(self, encoding: str = "UTF8", template: str = "template0") -> str:
        server, name = f"postgresql://system2@127.0.0.1:{self._port}", f"db{next(self._numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE {template}")
        return f"{server}/{name}"


@contextmanager
def throw_away_postgres(durable: bool = True, parent: Path | None = None) -> Iterator[Postgres]:
    programs = find_programs()
    if programs is None:
        raise FileNotFoundError("PostgreSQL is not installed: initdb was not found")
    with tempfile.TemporaryDirectory(prefix="system2-postgres-", dir=parent) as folder:
        server = Postgres(programs, Path(folder), durable)
        server.start()
        try:
            yield server
        finally:
            server.stop()
