"""What is wrong with the service now, and what to do about it."""

from typing import get_args

from sqlalchemy import Connection

from app import times
from app.serving.replies import Problem, ProblemCode
from app.store.database import Database
from app.store.items import catalogue_state, unposted_share
from app.store.jobs import job_state
from app.store.log import latest_openings
from app.store.postgresql import USE_UTF8, narrow_encoding
from app.store.settings import stored_recipe
from app.store.status import Totals, busiest_user

CODES = get_args(ProblemCode)
WORKER_SILENCE, BEHIND_FOR, OLD_AFTER = 20 * times.SECOND, 10 * times.MINUTE, 7 * times.DAY
MOST_UNLISTED_SHARE = 0.5
# An id holds much of the log with so many events, that share of all, and that many times the mean.
BUSY_EVENTS, BUSY_SHARE, BUSY_FACTOR = 500, 0.1, 10


def find_problems(database: Database, counted: Totals) -> list[Problem]:
    with database.read() as connection:
        found = _of_jobs(connection, counted) | _of_log(connection, counted)
        if encoding := narrow_encoding(connection):
            found["narrow_encoding"] = (
                f"The database's encoding is {encoding}, so text in other scripts is refused. "
                f"Export the data and {USE_UTF8}."
            )
    if database.is_read_only():
        found["read_only"] = (
            "The database is read-only, so writes get 503. Point SYSTEM2_DATABASE_URL at the "
            "primary, or wait for the failover to end."
        )
    return [{"code": code, "message": found[code]} for code in CODES if code in found]


def _of_jobs(connection: Connection, counted: Totals) -> dict[ProblemCode, str]:
    job, training = job_state(connection, "returns"), job_state(connection, "next")
    found: dict[ProblemCode, str] = {}
    if not job.held and job.now - (job.worker_seen_at or 0) > WORKER_SILENCE:
        found["no_worker"] = (
            "No worker is running, so the models learn nothing new. Start `system2 worker`, or "
            "run `system2 serve` without --no-refit."
        )
    elif counted.pending_users and job.now - (job.caught_up_at or job.now) > BEHIND_FOR:
        found["fits_behind"] = (
            f"Fits have been behind for {(job.now - job.caught_up_at) // times.MINUTE:,} minutes, "
            f"and users waiting for one number {counted.pending_users:,}. Unless an import is "
            "under way, read the worker's log, and give it more cores or a Dask cluster."
        )
    if error := job.last_error or training.last_error:
        found["fits_failing"] = (
            f"The last fit had an error: {error.rstrip('.')}. Earlier models go on serving. "
            "The worker's log has the details."
        )
    return found


def _of_log(connection: Connection, counted: Totals) -> dict[ProblemCode, str]:
    found: dict[ProblemCode, str] = {}
    for warning in catalogue_warnings(connection):
        found["unlisted_items"] = warning
    share = counted.most_events / max(counted.events, 1)
    if counted.most_events >= BUSY_EVENTS and share >= BUSY_SHARE:
        others_mean = (counted.events - counted.most_events) / max(counted.users - 1, 1)
        if counted.most_events >= BUSY_FACTOR * others_mean:
            found["dominant_user"] = (
                f"The id {busiest_user(connection)!r} holds {share:.0%} "
                "of all events. If it is a crawler, or stands for everyone who is signed out, stop "
                "sending it and erase it with DELETE /users/{id}."
            )
    if counted.last_event_at is not None and times.now() - counted.last_event_at > OLD_AFTER:
        found["old_events"] = (
            f"The newest event is from {times.to_text(counted.last_event_at)[:10]}, so lists are "
            "made as on that day. If the site is live, check that its events arrive, and with the "
            "right times."
        )
    return found


def catalogue_warnings(connection: Connection) -> list[str]:
    """One, if the catalogue leaves out most of what is being opened."""
    if not catalogue_state(connection).curated:
        return []
    opened = latest_openings(connection, stored_recipe(connection).visit_rules)
    if (share := unposted_share(connection, opened)) <= MOST_UNLISTED_SHARE:
        return []
    return [
        f"Only posted items are recommended, and {share:.0%} of the latest events name items that "
        "were never posted. Post or import the rest of the catalogue, and check that its ids are "
        "spelled as in the events."
    ]
