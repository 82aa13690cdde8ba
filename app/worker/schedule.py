"""When a new generation is worth its cost."""

from sqlalchemy import Connection

from app import times
from app.store.fits import pending_rows
from app.store.generations import generation_facts, last_start
from app.store.items import catalogue_state
from app.store.jobs import job_state

GROWTH_AT_ONCE = 0.2
GROWTH_AFTER_REST = 0.01
# Resting ten times as long as a generation took keeps the job under a tenth of a core.
REST_FACTOR, SHORTEST_REST = 10, 2 * times.SECOND
RETRY_AFTER = times.MINUTE
LEAST_TRAINING_ROWS, TRAINING_REST_FACTOR, SETTLING = 2_000, 3, 10 * times.SECOND


def generation_is_due(connection: Connection, recipe: str | None, now: int) -> bool:
    """`recipe` describes the settings that the generation must have been fitted under, if any."""
    job, catalogue = job_state(connection, "returns"), catalogue_state(connection)
    served, pending = generation_facts(connection, job.generation), pending_rows(connection)
    if job.requested > job.answered:
        return True
    if job.requested > job.fulfilled:  # it failed, and whoever asked may not have waited to hear
        return now >= last_start(connection, "returns") + RETRY_AFTER
    if served is None:
        return pending > 0 or catalogue.item_count > 0
    if recipe not in (None, served.recipe) or catalogue.space != served.space:
        return True

    growth = (served.later_rows + pending) / max(served.log_rows, 1)
    age, took = now - served.published_at, served.published_at - served.started_at
    items_changed = catalogue.content_version > served.catalogue_version
    rested = age >= max(REST_FACTOR * took, SHORTEST_REST)
    return bool(
        growth >= GROWTH_AT_ONCE
        or (rested and (items_changed or growth >= GROWTH_AFTER_REST))
        or (age >= times.DAY and growth > 0)
    )


def training_is_due(connection: Connection, now: int) -> bool:
    job, returns = job_state(connection, "next"), job_state(connection, "returns")
    if job.requested > job.answered:
        return True
    # The returns job keeps count of the log.
    log = generation_facts(connection, returns.generation)
    if log is None or log.log_rows < LEAST_TRAINING_ROWS:
        return False
    trained = generation_facts(connection, job.generation)
    if trained is None:
        return bool(pending_rows(connection) < GROWTH_AFTER_REST * log.log_rows)  # no bulk load
    growth = (abs(log.log_rows - trained.log_rows) + trained.later_rows) / max(trained.log_rows, 1)
    age, took = now - trained.published_at, trained.published_at - trained.started_at
    rested = age >= max(TRAINING_REST_FACTOR * took, SETTLING)
    return bool((rested and growth >= GROWTH_AT_ONCE) or (age >= times.DAY and growth > 0))
