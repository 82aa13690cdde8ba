"""Leases and requests of the background jobs. One worker at a time holds a job."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select, update

from app import times
from app.store.database import AnyRow, Database
from app.store.dialect import clock, end_if_stalled
from app.store.tables import jobs

LEASE_SECONDS, STALLED_SECONDS = 20, 10


class LeaseLost(Exception):
    """Another worker took the job over, so this one must not publish."""


@dataclass(frozen=True)
class Lease:
    database: Database
    job: str
    token: str

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that renews the lease, or fails if it has passed to another worker."""
        with self.database.write() as connection:
            end_if_stalled(connection, STALLED_SECONDS)
            if not self.set(
                connection, expires_at=clock(connection) + LEASE_SECONDS * times.SECOND
            ):
                raise LeaseLost(f"the {self.job} job has passed to another worker")
            yield connection

    def set(self, connection: Connection, **values: Any) -> bool:
        ours = update(jobs).where(jobs.c.name == self.job, jobs.c.token == self.token)
        return connection.execute(ours.values(values)).rowcount == 1

    def fulfil(self, connection: Connection, ticket: int, error: str | None) -> None:
        """The requests up to the ticket have been met, though perhaps not for every user."""
        self.set(connection, answered=ticket, fulfilled=ticket, last_error=error)

    def renew(self) -> None:
        with self.write():
            pass

    def release(self) -> None:
        with self.database.write() as connection:
            end_if_stalled(connection, STALLED_SECONDS)
            self.set(connection, token=None, expires_at=0)


def claim(database: Database, job: str) -> Lease | None:
    token = secrets.token_hex(16)
    with database.write() as connection:
        end_if_stalled(connection, STALLED_SECONDS)
        now = clock(connection)
        free = update(jobs).where(jobs.c.name == job, jobs.c.expires_at < now)
        taken = free.values(token=token, expires_at=now + LEASE_SECONDS * times.SECOND)
        return Lease(database, job, token) if connection.execute(taken).rowcount else None


def job_state(connection: Connection, job: str) -> AnyRow:
    held = (jobs.c.expires_at >= clock(connection)).label("held")
    now = clock(connection).label("now")
    return connection.execute(select(jobs, held, now).where(jobs.c.name == job)).one()


def request_generation(database: Database, job: str) -> int:
    """Ask for a run that starts after this moment. Returns the request's ticket."""
    with database.write() as connection:
        asked = update(jobs).where(jobs.c.name == job).values(requested=jobs.c.requested + 1)
        return connection.execute(asked.returning(jobs.c.requested)).scalar_one()


def record_failure(connection: Connection, job: str, ticket: int, error: str) -> None:
    """It answers the requests up to the ticket, so that they start no more runs."""
    failed = update(jobs).where(jobs.c.name == job)
    connection.execute(
        failed.values(
            answered=ticket, last_error=error, failures=jobs.c.failures + 1, failed_at=times.now()
        )
    )
