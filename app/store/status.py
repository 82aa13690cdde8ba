"""Totals for the operator."""

from dataclasses import dataclass

from sqlalchemy import Connection, func, select, update

from app import times
from app.store.database import Database
from app.store.dialect import end_if_stalled
from app.store.fits import PENDING, pending_users
from app.store.items import catalogue_state
from app.store.jobs import STALLED_SECONDS, job_state
from app.store.tables import items, jobs, users

SMALL_BACKLOG = 5_000  # users


@dataclass(frozen=True)
class Totals:
    users: int
    items: int
    unlisted_items: int  # named by events but never posted, once posting decides the catalogue
    events: int
    pending_users: int
    last_event_at: int | None
    most_events: int  # of any one user


def totals(connection: Connection) -> Totals:
    sums = func.count(), func.sum(users.c.events), func.max(users.c.last_event_at)
    n_users, n_events, last_event_at, most_events = connection.execute(
        select(*sums, func.max(users.c.events))
    ).one()
    pending = connection.execute(select(func.count()).where(PENDING)).scalar_one()
    counts = select(func.count(), func.count().filter(~items.c.posted)).where(~items.c.deleted)
    n_items, unposted = connection.execute(counts).one()
    unlisted = unposted if catalogue_state(connection).curated else 0
    return Totals(
        n_users, n_items, unlisted, int(n_events or 0), pending, last_event_at, most_events or 0
    )


def newest_event(connection: Connection) -> int:
    """Its time, but not after now."""
    return min(connection.scalar(select(func.max(users.c.last_event_at))) or 0, times.now())


def busiest_user(connection: Connection) -> str | None:
    return connection.scalar(select(users.c.user_id).order_by(users.c.events.desc()).limit(1))


def report_in(database: Database) -> None:
    """Note that a worker is alive, and whether fits keep up."""
    with database.read() as connection:
        job, pending = job_state(connection, "returns"), pending_users(connection, 0, SMALL_BACKLOG)
    is_publishing = times.now() - (job.last_refit_at or 0) < times.MINUTE
    keeps_up = len(pending.keys) == 0 or (len(pending.keys) < SMALL_BACKLOG and is_publishing)
    was_away = job.now - (job.worker_seen_at or 0) > times.MINUTE
    moments = {"worker_seen_at": job.now} | (
        {"caught_up_at": job.now} if keeps_up or was_away else {}
    )
    with database.write() as connection:
        end_if_stalled(connection, STALLED_SECONDS)
        connection.execute(update(jobs).where(jobs.c.name == "returns").values(moments))
