"""Each user's fitted model, and which users are waiting for one."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    bindparam,
    delete,
    func,
    select,
    true,
    update,
)

from app.arrays import Ints
from app.store.database import WRITERS_TURN_SECONDS
from app.store.dialect import (
    among,
    insert_rows,
    joined_columns,
    plain_rows,
    prepared,
    split_numbers,
)
from app.store.jobs import Lease
from app.store.tables import fits, generations, users

PENDING = users.c.pending == true()
USERS_PER_PAGE = 8_000  # few enough that other writers hardly wait for a page


class Fit(NamedTuple):
    user_key: int
    version: int
    fitted_at: int
    model: bytes | None


@dataclass(frozen=True)
class Roster:
    """Users in key order, as they stood before their log was read."""

    keys: Ints
    versions: Ints
    log_rows: Ints
    events: Ints
    new_rows: Ints  # stored since their last fit
    last_event_at: Ints

    @property
    def sizes(self) -> Ints:
        """What each user's log costs to hold: an arrival may have many items, or none."""
        return np.maximum(self.log_rows, self.events)

    def take(self, chosen: Ints) -> "Roster":
        return Roster(**{name: column[chosen] for name, column in vars(self).items()})


def _roster(
    connection: Connection, condition: ColumnElement[bool], after: int, limit: int
) -> Roster:
    columns = {
        "keys": users.c.key,
        "versions": users.c.version,
        "log_rows": users.c.log_rows,
        "events": users.c.events,
        "new_rows": users.c.version - users.c.fitted_version,
        "last_event_at": func.coalesce(users.c.last_event_at, 0),
    }
    query = select(*columns.values())
    page = query.where(condition, users.c.key > after).order_by(users.c.key).limit(limit).subquery()
    [joined] = plain_rows(connection, joined_columns(connection, select(page)))
    roster = Roster(**dict(zip(columns, map(split_numbers, joined), strict=True)))
    return roster.take(np.argsort(roster.keys))


def active_users(connection: Connection) -> Roster:
    pages = [_roster(connection, users.c.version > 0, 0, USERS_PER_PAGE)]
    while len(keys := pages[-1].keys) == USERS_PER_PAGE:
        pages.append(_roster(connection, users.c.version > 0, int(keys[-1]), USERS_PER_PAGE))
    names = vars(pages[0])
    return Roster(**{name: np.concatenate([vars(page)[name] for page in pages]) for name in names})


def pending_users(connection: Connection, after_key: int, limit: int) -> Roster:
    return _roster(connection, PENDING, after_key, limit)


def pending_rows(connection: Connection) -> int:
    waiting = func.sum(users.c.version - users.c.fitted_version)
    return int(connection.scalar(select(waiting).where(PENDING)) or 0)


@prepared
def _fits_query(connection: Connection) -> Executable:
    chosen = among(connection, fits.c.user_key, "keys"), fits.c.generation == bindparam("served")
    rows = select(*fits.c[Fit._fields]).where(*chosen, fits.c.model.is_not(None))
    return joined_columns(connection, rows)


def read_fits(connection: Connection, generation: int, user_keys: list[int]) -> list[Fit]:
    """Those that have a model. All of a generation's are one size."""
    query = _fits_query(connection)
    [(*numbers, models)] = plain_rows(connection, query, keys=user_keys, served=generation)
    keys, versions, moments = (split_numbers(joined).tolist() for joined in numbers)
    size = len(models) // len(keys) if keys else 0
    each = (models[place * size : (place + 1) * size] for place in range(len(keys)))
    return list(map(Fit, keys, versions, moments, each))


@prepared
def _lock_query(connection: Connection) -> Executable:
    chosen = select(users.c.key).where(among(connection, users.c.key, "keys"))
    return chosen.order_by(users.c.user_id).with_for_update()


def _lock(connection: Connection, user_keys: list[int]) -> set[int]:
    """Those of the users who still exist."""
    return {key for (key,) in plain_rows(connection, _lock_query(connection), keys=user_keys)}


def save_fits(connection: Connection, generation: int, batch: Sequence[Fit]) -> None:
    """Store the fits of the users who still exist: one may have been erased during the fit."""
    alive = _lock(connection, [fit.user_key for fit in batch])
    rows = [(generation, *fit) for fit in batch if fit.user_key in alive]
    replace = ", ".join(f"{name} = excluded.{name}" for name in Fit._fields[1:])
    # A shard that Dask gave up on may still finish, after its users have been refitted.
    newer = "fits.version <= excluded.version"
    tail = f"ON CONFLICT (user_key, generation) DO UPDATE SET {replace} WHERE {newer}"
    insert_rows(connection, fits, ("generation", *Fit._fields), rows, tail)


def mark_fitted(connection: Connection, generation: int, user_keys: list[int]) -> None:
    """Record the version that each user's fit in this generation has read."""
    locked = among(connection, users.c.key, _lock(connection, user_keys))
    their_fit = (fits.c.user_key == users.c.key) & (fits.c.generation == generation)
    version = func.coalesce(select(fits.c.version).where(their_fit).scalar_subquery(), 0)
    connection.execute(update(users).where(locked).values(fitted_version=version))


def count_later_rows(connection: Connection, generation: int, rows: int) -> None:
    counted = update(generations).where(generations.c.id == generation)
    connection.execute(counted.values(later_rows=generations.c.later_rows + rows))


def drop_other_fits(lease: Lease, served: int) -> None:
    with lease.database.read() as connection:
        last_key = connection.scalar(select(func.max(fits.c.user_key))) or 0
    after = 0
    while after < last_key:
        with lease.write() as connection:
            ahead = select(fits.c.user_key).where(fits.c.user_key > after).order_by(fits.c.user_key)
            until = connection.scalar(ahead.offset(USERS_PER_PAGE).limit(1)) or last_key
            swept = fits.c.user_key.between(after, until)
            connection.execute(delete(fits).where(swept, fits.c.generation != served))
        after = until
        time.sleep(WRITERS_TURN_SECONDS)
