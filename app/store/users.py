"""Users and their groups."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, Executable, bindparam, case, delete, func, select, update

from app.arrays import Ints
from app.data.records import User
from app.store.assignments import assign_by_caller
from app.store.database import AnyRow
from app.store.dialect import among, insert_rows, prepared, rows_as_json
from app.store.tables import arrivals, events, fits, generations, users

_ONE_USER = select(users).where(users.c.user_id == bindparam("user_id"))


def _lock_users(connection: Connection, user_ids: set[str]) -> dict[str, int]:
    """The key of each id, creating users as needed and holding their rows until the commit."""
    tail = "ON CONFLICT (user_id) DO UPDATE SET events = users.events RETURNING user_id, key"
    rows = [(user_id,) for user_id in sorted(user_ids)]
    return dict(insert_rows(connection, users, ("user_id",), rows, tail))


def upsert_users(connection: Connection, batch: Sequence[User]) -> int:
    """Apply the rows in order, and count the distinct users."""
    keys = _lock_users(connection, {user["user_id"] for user in batch})
    groups = {user["user_id"]: user["group_id"] for user in batch if "group_id" in user}
    before = read_users(connection, keys)
    moved = sum(u.log_rows for u in before if u.group_id != groups.get(u.user_id, u.group_id))
    if moved:  # the transformer learned those events in other company
        stale = update(generations).where(generations.c.job == "next")
        connection.execute(stale.values(later_rows=generations.c.later_rows + moved))
    tail = "ON CONFLICT (user_id) DO UPDATE SET group_id = excluded.group_id"
    insert_rows(connection, users, ("user_id", "group_id"), list(groups.items()), tail)
    assign_by_caller(connection, batch, before)
    return len(keys)


def read_users(connection: Connection, user_ids: Collection[str]) -> Sequence[AnyRow]:
    return connection.execute(
        select(users).where(among(connection, users.c.user_id, user_ids))
    ).all()


@prepared
def _columns_query(connection: Connection, *names: str) -> Executable:
    rows = select(users.c.user_id, *users.c[names]).where(among(connection, users.c.user_id, "ids"))
    return rows_as_json(connection, rows)


def read_columns(
    connection: Connection, user_ids: Collection[str], names: tuple[str, ...]
) -> dict[str, tuple[Any, ...]]:
    rows = connection.scalar(_columns_query(connection, *names), {"ids": list(user_ids)})
    return {row[0]: tuple(row[1:]) for row in rows or ()}


def read_user(connection: Connection, user_id: str) -> AnyRow | None:
    return connection.execute(_ONE_USER, {"user_id": user_id}).first()


def find_last_events(connection: Connection, keys: list[int]) -> None:
    """Set each user's last_event_at from their log."""
    one, other = (
        select(func.max(log.c.time)).where(log.c.user_key == users.c.key).scalar_subquery()
        for log in (events, arrivals)
    )
    latest = case((other > one, other), else_=func.coalesce(one, other))
    connection.execute(
        update(users).where(among(connection, users.c.key, keys)).values(last_event_at=latest)
    )


def drop_empty_users(connection: Connection, keys: list[int]) -> None:
    empty = among(connection, users.c.key, keys), users.c.log_rows == 0
    connection.execute(delete(fits).where(fits.c.user_key.in_(select(users.c.key).where(*empty))))
    connection.execute(
        delete(users).where(*empty, users.c.group_id.is_(None), users.c.assigned_at.is_(None))
    )


def latest_users(connection: Connection, count: int) -> Sequence[str]:
    active = select(users.c.user_id).where(users.c.last_event_at.is_not(None))
    return connection.scalars(active.order_by(users.c.last_event_at.desc()).limit(count)).all()


def count_active_members(connection: Connection, group_id: str) -> int:
    query = select(func.count()).where(users.c.group_id == group_id, users.c.log_rows > 0)
    return connection.execute(query).scalar_one()


def active_members(
    connection: Connection, group_id: str, circles: int, key: int
) -> list[tuple[int, int]]:
    """Keys and versions of the group's members who are dealt into the same circle as `key`."""
    query = select(users.c.key, users.c.version).where(
        users.c.group_id == group_id, users.c.log_rows > 0, users.c.key % circles == key % circles
    )
    return [(key, version) for key, version in connection.execute(query)]


def group_numbers(connection: Connection, user_keys: Ints) -> Ints:
    """A number for each of these users' groups, or -1."""
    grouped = select(users.c.key, users.c.group_id).where(users.c.group_id.is_not(None))
    numbers: dict[str, int] = {}
    by_key = {
        key: numbers.setdefault(name, len(numbers)) for key, name in connection.execute(grouped)
    }
    return np.array([by_key.get(key, -1) for key in user_keys.tolist()], np.int64)
