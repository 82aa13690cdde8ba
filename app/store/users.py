"""Users and their groups."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    Executable,
    bindparam,
    case,
    delete,
    func,
    select,
    update,
)

from app.arrays import scattered
from app.data.circles import circle_count
from app.data.records import User
from app.store.assignments import assign_by_caller
from app.store.database import AnyRow
from app.store.dialect import among, insert_rows, prepared
from app.store.marks import erasure_times
from app.store.tables import arrivals, events, fits, generations, users

_ONE_USER = select(users).where(users.c.user_id == bindparam("user_id"))


def lock_users(connection: Connection, user_ids: set[str]) -> dict[str, int]:
    """The key of each id, creating users as needed and holding their rows until the commit."""
    tail = "ON CONFLICT (user_id) DO UPDATE SET events = users.events RETURNING user_id, key"
    rows = [(user_id,) for user_id in sorted(user_ids)]
    return dict(insert_rows(connection, users, ("user_id",), rows, tail))


def upsert_users(connection: Connection, batch: Sequence[User]) -> int:
    """Apply the rows in order, and count the distinct users."""
    keys = lock_users(connection, {user["user_id"] for user in batch})
    erased_at = erasure_times(connection, keys)
    for user in batch:
        if (user.get("assigned_at") or 0) < erased_at.get(user["user_id"], 0):
            user.pop("assigned_at", None)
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


def import_users(connection: Connection, batch: Sequence[Any]) -> int:
    """A file may be older than an erasure, so an erased id waits until it has a newer event.

    An export says which erasure a user came back from, and so is known to be the newer.
    """
    user_ids = {user["user_id"] for user in batch}
    known = {user.user_id for user in read_users(connection, user_ids)}
    keys = lock_users(connection, user_ids)
    erased_at = erasure_times(connection, keys)
    active = {user.user_id for user in read_users(connection, erased_at) if user.log_rows}

    def is_welcome(user: Any) -> bool:
        moment = erased_at.get(user["user_id"])
        return moment in (None, user.get("erased_at")) or user["user_id"] in active

    drop_empty_users(connection, [keys[user_id] for user_id in erased_at.keys() - known])
    return upsert_users(connection, list(filter(is_welcome, batch)))


def read_users(connection: Connection, user_ids: Collection[str]) -> Sequence[AnyRow]:
    return connection.execute(
        select(users).where(among(connection, users.c.user_id, user_ids))
    ).all()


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


def lock_existing(connection: Connection, user_ids: Collection[str]) -> Sequence[str]:
    """Those who have not been erased, and cannot be until the commit."""
    chosen = select(users.c.user_id).where(among(connection, users.c.user_id, user_ids))
    return connection.scalars(chosen.order_by(users.c.user_id).with_for_update()).all()


def user_ids_after(connection: Connection, user_id: str, count: int) -> Sequence[str]:
    later = select(users.c.user_id).where(users.c.user_id > user_id)
    return connection.scalars(later.order_by(users.c.user_id).limit(count)).all()


def fit_columns(generation: int | BindParameter[int]) -> list[ColumnElement[Any]]:
    """The `model` and `fitted_at` of each user's fit, in a query on the users."""
    # Not a join: PostgreSQL expects a new generation to have one row, and plans a quadratic one.
    their_fit = (fits.c.user_key == users.c.key) & (fits.c.generation == generation)
    columns = fits.c["model", "fitted_at"]
    return [select(c).where(their_fit).scalar_subquery().label(c.name) for c in columns]


@prepared
def _with_fits_query(connection: Connection) -> Executable:
    named = among(connection, users.c.user_id, "ids")
    return select(users, *fit_columns(bindparam("generation"))).where(named)


def users_with_fits(
    connection: Connection, user_ids: Sequence[str], generation: int
) -> dict[str, AnyRow]:
    parameters = {"ids": list(user_ids), "generation": generation}
    return {
        row.user_id: row for row in connection.execute(_with_fits_query(connection), parameters)
    }


_IN_GROUP = (users.c.group_id == bindparam("group_id")) & (users.c.log_rows > 0)
_GROUP_SIZE = select(func.count()).where(_IN_GROUP)
_CIRCLE = select(*users.c["key", "version", "log_rows", "events"]).where(
    _IN_GROUP, scattered(users.c.key) % bindparam("circles") == bindparam("circle")
)


def circle_of(connection: Connection, group_id: str, user_key: int) -> Sequence[AnyRow]:
    """The group's members who have a log and are dealt into the same circle as this user."""
    size = connection.execute(_GROUP_SIZE, {"group_id": group_id}).scalar_one()
    circles = int(circle_count(size))
    parameters = {"group_id": group_id, "circles": circles, "circle": scattered(user_key) % circles}
    return connection.execute(_CIRCLE, parameters).all()


def group_numbers(connection: Connection) -> dict[int, int]:
    """By the key of each user who has a group, a number for it."""
    grouped = select(users.c.key, users.c.group_id).where(users.c.group_id.is_not(None))
    numbers: dict[str, int] = {}
    return {
        key: numbers.setdefault(name, len(numbers)) for key, name in connection.execute(grouped)
    }
