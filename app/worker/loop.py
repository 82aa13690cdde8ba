"""Runs a job whenever it has work, under a lease that passes on if this process dies."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from app.errors import OperatorError
from app.store.database import UNAVAILABLE, Database, cause
from app.store.jobs import LEASE_SECONDS, Lease, LeaseLost, claim, job_state, record_failure

POLL_SECONDS = 0.25
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 1.0, 10.0

Progress = Callable[[str, int, int], None]  # stage, steps done, steps in all

logger = logging.getLogger(__name__)


class Job(Protocol):
    name: str

    def has_work(self) -> bool: ...

    def run(self, lease: Lease) -> None: ...


@contextmanager
def holding(lease: Lease) -> Iterator[None]:
    """Renew the lease while the block runs, record its failure if it fails, then release."""
    done = threading.Event()

    def renew() -> None:
        with suppress(LeaseLost):
            while not done.wait(LEASE_SECONDS / 5):
                with suppress(*UNAVAILABLE):
                    lease.renew()

    threading.Thread(target=renew, daemon=True).start()
    try:
        with lease.database.read() as connection:
            ticket = job_state(connection, lease.job).requested
        try:
            yield
        except (LeaseLost, *UNAVAILABLE):
            raise  # the request still stands, for this worker or the next
        except Exception as error:
            kind = "" if isinstance(error, OperatorError) else f"{type(error).__name__}: "
            with lease.write() as connection:
                record_failure(connection, lease.job, ticket, kind + cause(error))
            raise
    finally:
        done.set()
        with suppress(*UNAVAILABLE):  # it then expires by itself
            lease.release()


def work_once(database: Database, job: Job) -> bool:
    """False if there was nothing to do, or another worker is doing it."""
    with database.read() as connection:
        if job_state(connection, job.name).held:
            return False
    lease = claim(database, job.name) if job.has_work() else None
    if lease is None:
        return False
    with holding(lease):
        job.run(lease)
    return True


def work_until(stop: threading.Event, database: Database, job: Job) -> None:
    retry_seconds = FIRST_RETRY_SECONDS
    while not stop.is_set():
        try:
            work_once(database, job)
        except (LeaseLost, *UNAVAILABLE) as error:
            logger.warning("job interrupted: %s", cause(error), extra={"job": job.name})
            stop.wait(FIRST_RETRY_SECONDS)
        except Exception as error:
            is_bug = not isinstance(error, OperatorError)
            logger.error("job failed: %s", cause(error), exc_info=is_bug, extra={"job": job.name})
            stop.wait(retry_seconds)
            retry_seconds = min(2 * retry_seconds, LAST_RETRY_SECONDS)
        else:
            retry_seconds = FIRST_RETRY_SECONDS
            stop.wait(POLL_SECONDS)
