"""Generations: what a job publishes. One is written in steps, and then served at once."""

import time
from typing import TypeVar

from sqlalchemy import ColumnElement, Connection, delete, insert, select, tuple_, update

from app import times
from app.data.artefacts import Artefact
from app.data.recipe import Recipe
from app.store.database import WRITERS_TURN_SECONDS, AnyRow
from app.store.jobs import Lease
from app.store.tables import artefacts, generations

PART_BYTES = 2 * 2**20

A = TypeVar("A", bound=Artefact)


def begin_generation(lease: Lease, recipe: Recipe) -> int:
    """Call this before reading the log, so that users erased meanwhile count as later changes."""
    row = {"job": lease.job, "recipe": recipe.model_dump_json(), "started_at": times.now()}
    with lease.write() as connection:
        added = insert(generations).values(row).returning(generations.c.id)
        return connection.execute(added).scalar_one()


def save_artefact(lease: Lease, generation: int, artefact: Artefact) -> None:
    data = artefact.to_bytes()
    row = {"generation": generation, "name": artefact.NAME, "format": artefact.FORMAT}
    # One transaction for each part, so that writers of events never wait long.
    for part, start in enumerate(range(0, len(data), PART_BYTES)):
        with lease.write() as connection:
            values = row | {"part": part, "data": data[start : start + PART_BYTES]}
            connection.execute(insert(artefacts), values)
        time.sleep(WRITERS_TURN_SECONDS)


def _parts_of(generation: int, kind: type[Artefact]) -> ColumnElement[bool]:
    return (
        (artefacts.c.generation == generation)
        & (artefacts.c.name == kind.NAME)
        & (artefacts.c.format == kind.FORMAT)
    )


def load_artefact(connection: Connection, generation: int, kind: type[A]) -> A | None:
    """None if the generation holds none in the format that this release reads."""
    parts = select(artefacts.c.data).where(_parts_of(generation, kind)).order_by(artefacts.c.part)
    data = b"".join(connection.scalars(parts))
    return kind.from_bytes(data) if data else None


def has_artefact(connection: Connection, generation: int, kind: type[Artefact]) -> bool:
    part = select(artefacts.c.part).where(_parts_of(generation, kind)).limit(1)
    return connection.scalar(part) is not None


def serve_generation(connection: Connection, lease: Lease, generation: int, **facts: int) -> None:
    now = times.now()
    lease.set(connection, generation=generation, last_refit_at=now, failures=0)
    published = update(generations).where(generations.c.id == generation)
    connection.execute(published.values(published_at=now, **facts))


def _others(job: str, served: int) -> ColumnElement[bool]:
    return (generations.c.job == job) & (generations.c.id != served)


def has_others(connection: Connection, job: str, served: int) -> bool:
    return connection.scalar(select(generations.c.id).where(_others(job, served))) is not None


def drop_other_generations(lease: Lease, served: int) -> None:
    others = _others(lease.job, served)
    theirs = artefacts.c.generation.in_(select(generations.c.id).where(others))
    key = artefacts.c["generation", "name", "part"]
    with lease.database.read() as connection:
        parts = connection.execute(select(*key).where(theirs)).all()
    for part in parts:
        with lease.write() as connection:
            connection.execute(delete(artefacts).where(tuple_(*key) == tuple(part)))
        time.sleep(WRITERS_TURN_SECONDS)
    with lease.write() as connection:
        connection.execute(delete(generations).where(others))


def generation_facts(connection: Connection, generation: int) -> AnyRow | None:
    return connection.execute(select(generations).where(generations.c.id == generation)).first()


def recipe_of(facts: AnyRow) -> Recipe:
    return Recipe.model_validate_json(facts.recipe)
