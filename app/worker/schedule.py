"""When a new generation, or a training of the transformer, is worth its cost."""

from sqlalchemy import Connection

from app import times
from app.models.registry import GENERATION
from app.models.transformer.model import Transformer
from app.store.fits import pending_rows
from app.store.generations import generation_facts, has_artefact, recipe_of
from app.store.items import catalogue_state
from app.store.jobs import job_state
from app.store.settings import stored_recipe

GROWTH_AT_ONCE = 0.2
GROWTH_AFTER_REST = 0.01
# Resting ten times as long as a generation took keeps the job under a tenth of a core.
REST_FACTOR, SHORTEST_REST = 10, 2 * times.SECOND
RETRY_AFTER = times.MINUTE
LEAST_TRAINING_ROWS, TRAINING_REST_FACTOR, SETTLING = 2_000, 3, 10 * times.SECOND
TRAINING_ATTEMPTS = 3  # then one a day, since the quick model serves meanwhile


def generation_is_due(connection: Connection, now: int) -> bool:
    job, catalogue = job_state(connection, "returns"), catalogue_state(connection)
    if job.requested > job.answered:
        return True
    if job.failures:
        return bool(now >= job.failed_at + RETRY_AFTER)
    served, pending = generation_facts(connection, job.generation), pending_rows(connection)
    if served is None:
        return pending > 0 or catalogue.item_count > 0
    if (
        catalogue.space != served.space
        or not stored_recipe(connection).gives_same_generation(recipe_of(served))
        or not all(has_artefact(connection, served.id, kind) for kind in GENERATION)
    ):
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


def rows_to_learn_from(connection: Connection) -> int:
    """All but the impressions, as the returns job counts them."""
    served = generation_facts(connection, job_state(connection, "returns").generation)
    return pending_rows(connection) + (served.log_rows + served.later_rows if served else 0)


def training_is_due(connection: Connection, now: int) -> bool:
    job, returns = job_state(connection, "next"), job_state(connection, "returns")
    if job.requested > job.answered:
        return True
    if job.failures:
        wait = RETRY_AFTER if job.failures < TRAINING_ATTEMPTS else times.DAY
        return bool(now >= job.failed_at + wait)
    trained = generation_facts(connection, job.generation)
    if trained and not (
        stored_recipe(connection).gives_same_transformer(recipe_of(trained))
        and has_artefact(connection, trained.id, Transformer)
    ):
        return True
    # The returns job keeps count of the log.
    log = generation_facts(connection, returns.generation)
    if log is None or log.log_rows < LEAST_TRAINING_ROWS:
        return False
    if trained is None:
        return bool(pending_rows(connection) < GROWTH_AFTER_REST * log.log_rows)  # no bulk load
    growth = (abs(log.log_rows - trained.log_rows) + trained.later_rows) / max(trained.log_rows, 1)
    age, took = now - trained.published_at, trained.published_at - trained.started_at
    rested = age >= max(TRAINING_REST_FACTOR * took, SETTLING)
    return bool((rested and growth >= GROWTH_AT_ONCE) or (age >= times.DAY and growth > 0))
