"""Generations: the models that all users share. One is written in steps, then served at once."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from app import times
from app.store.database import AnyRow
from app.store.jobs import Lease
from app.store.tables import generation_parts, generations

PART_BYTES = 8 * 2**20

Arrays = dict[str, NDArray[Any]]


def begin_generation(lease: Lease, recipe: str) -> int:
    """Call this before reading the log, so that users erased meanwhile count as later changes."""
    with lease.write() as connection:
        added = insert(generations).values(job=lease.job, recipe=recipe, started_at=times.now())
        return connection.execute(added.returning(generations.c.id)).scalar_one()


def save_arrays(lease: Lease, generation: int, arrays: Arrays) -> None:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    file.seek(0)
    # One transaction for each part, so that writers of events never wait long.
    for part, data in enumerate(iter(lambda: file.read(PART_BYTES), b"")):
        with lease.write() as connection:
            values = {"generation": generation, "part": part, "data": data}
            connection.execute(insert(generation_parts), values)


def serve_generation(connection: Connection, lease: Lease, generation: int, **facts: int) -> None:
    now = times.now()
    lease.set(connection, generation=generation, last_refit_at=now)
    published = update(generations).where(generations.c.id == generation)
    connection.execute(published.values(published_at=now, **facts))


def _others(job: str, served: int) -> ColumnElement[bool]:
    return (generations.c.job == job) & (generations.c.id != served)


def has_others(connection: Connection, job: str, served: int) -> bool:
    return connection.scalar(select(generations.c.id).where(_others(job, served))) is not None


def drop_other_generations(lease: Lease, served: int) -> None:
    others = _others(lease.job, served)
    with lease.write() as connection:
        parts = generation_parts.c.generation.in_(select(generations.c.id).where(others))
        connection.execute(delete(generation_parts).where(parts))
        connection.execute(delete(generations).where(others))


def generation_facts(connection: Connection, generation: int) -> AnyRow | None:
    return connection.execute(select(generations).where(generations.c.id == generation)).first()


def last_start(connection: Connection, job: str) -> int:
    """Of the job's latest generation, finished or not."""
    started = select(func.max(generations.c.started_at)).where(generations.c.job == job)
    return connection.scalar(started) or 0


def generation_arrays(connection: Connection, generation: int) -> Arrays:
    file = io.BytesIO()
    parts = select(generation_parts.c.data).where(generation_parts.c.generation == generation)
    for data in connection.scalars(parts.order_by(generation_parts.c.part)):
        file.write(data)
    file.seek(0)
    with np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)
