"""Users and their groups."""

import json
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    Executable,
    Table,
    bindparam,
    case,
    delete,
    func,
    select,
    update,
)

from app.arrays import scattered
from app.data.circles import circle_count
from app.data.filters.checking import check_filter
from app.data.filters.syntax import FilterError
from app.data.records import InvalidRow, User
from app.store.aliases import merged_into, reclaim, redirected
from app.store.assignments import assign_by_caller
from app.store.attributes import known_attributes, merged_within_limit, note_attributes
from app.store.database import AnyRow
from app.store.dialect import among, hold_merges, insert_rows, prepared
from app.store.marks import erasure_times
from app.store.tables import arrivals, events, fits, generations, users

_PROFILE = ("group_id", "item_filter", "attributes")
_ONE_USER = select(users).where(users.c.user_id == bindparam("user_id"))


def lock_users(
    connection: Connection, user_ids: set[str], names_them: bool = True
) -> dict[str, int]:
    """The key of each id, creating users as needed and holding their rows until the commit."""
    tail = """ON CONFLICT (user_id) DO UPDATE SET
        is_anonymous = users.is_anonymous AND excluded.is_anonymous RETURNING user_id, key"""
    rows = [(user_id, not names_them) for user_id in sorted(user_ids)]
    return dict(insert_rows(connection, users, ("user_id", "is_anonymous"), rows, tail))


def upsert_users(connection: Connection, batch: Sequence[User], checks_filters: bool = True) -> int:
    """Apply the rows in order, and count the distinct users."""
    hold_merges(connection)
    reclaim(connection, {user["user_id"] for user in batch})
    batch = redirected(connection, batch)
    note_attributes(connection, "user", batch)
    if checks_filters:
        _check_filters(connection, batch)
    keys = lock_users(connection, {user["user_id"] for user in batch})
    erased_at, before = erasure_times(connection, keys), read_users(connection, keys)
    rows = {user.user_id: {name: getattr(user, name) for name in _PROFILE} for user in before}
    for number, user in enumerate(batch):
        if (user.get("assigned_at") or 0) < erased_at.get(user["user_id"], 0):
            user.pop("assigned_at", None)
        row = rows[user["user_id"]]
        row["group_id"] = user.get("group_id", row["group_id"])
        row["item_filter"] = user.get("filter", row["item_filter"])
        if "attributes" in user:
            row["attributes"] = merged_within_limit(number, row["attributes"], user["attributes"])

    if moved := sum(u.log_rows for u in before if u.group_id != rows[u.user_id]["group_id"]):
        stale = update(generations).where(generations.c.job == "next")
        # The transformer learned those events in other company.
        connection.execute(stale.values(later_rows=generations.c.later_rows + moved))
    values = [
        (
            user_id,
            row["group_id"],
            row["item_filter"],
            row["attributes"] and json.dumps(row["attributes"]),
        )
        for user_id, row in rows.items()
    ]
    replace = ", ".join(f"{name} = excluded.{name}" for name in _PROFILE)
    tail = f"ON CONFLICT (user_id) DO UPDATE SET {replace}"
    insert_rows(connection, users, ("user_id", *_PROFILE), values, tail)
    assign_by_caller(connection, batch, before)
    return len(keys)


def _check_filters(connection: Connection, batch: Sequence[User]) -> None:
    rows = {text: row for row, user in enumerate(batch) if (text := user.get("filter")) is not None}
    known = known_attributes(connection) if rows else {}
    for text, row in rows.items():
        try:
            check_filter(text, known)
        except FilterError as error:
            raise InvalidRow(row, "filter", str(error)) from None


def import_users(connection: Connection, batch: Sequence[Any]) -> int:
    """A file may be older than an erasure, so an erased id waits until it has a newer event.

    An export says which erasure a user came back from, and so is known to be the newer.
    """
    hold_merges(connection)
    reclaim(connection, {user["user_id"] for user in batch})
    batch = redirected(connection, batch)
    user_ids = {user["user_id"] for user in batch}
    known = {user.user_id for user in read_users(connection, user_ids)}
    keys = lock_users(connection, user_ids)
    erased_at = erasure_times(connection, keys)
    active = {user.user_id for user in read_users(connection, erased_at) if user.log_rows}

    def is_welcome(user: Any) -> bool:
        moment = erased_at.get(user["user_id"])
        return moment in (None, user.get("erased_at")) or user["user_id"] in active

    drop_empty_users(connection, [keys[user_id] for user_id in erased_at.keys() - known])
    count = upsert_users(connection, list(filter(is_welcome, batch)), checks_filters=False)
    anonymous = among(
        connection, users.c.user_id, [u["user_id"] for u in batch if u.get("anonymous")]
    )
    connection.execute(update(users).where(anonymous).values(is_anonymous=True))
    return count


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


def recount(connection: Connection, keys: list[int]) -> None:
    """After rows have been taken from these users' logs, or moved into them."""

    def total(table: Table, amount: Any) -> Any:
        return (
            select(func.coalesce(func.sum(amount), 0))
            .where(table.c.user_key == users.c.key)
            .scalar_subquery()
        )

    n_events = total(events, 1)
    counts = {
        "version": users.c.version + 1,
        "log_rows": n_events + total(arrivals, 1),
        "events": n_events + total(arrivals, func.length(arrivals.c.item_keys) // 4),
    }
    chosen = update(users).where(among(connection, users.c.key, keys))
    connection.execute(chosen.values(counts))
    find_last_events(connection, keys)


def drop_empty_users(connection: Connection, keys: list[int]) -> None:
    empty = among(connection, users.c.key, keys), users.c.log_rows == 0
    connection.execute(delete(fits).where(fits.c.user_key.in_(select(users.c.key).where(*empty))))
    is_blank = (users.c[name].is_(None) for name in (*_PROFILE, "assigned_at"))
    connection.execute(delete(users).where(*empty, *is_blank))


def latest_users(connection: Connection, count: int) -> Sequence[str]:
    active = select(users.c.user_id).where(users.c.last_event_at.is_not(None))
    return connection.scalars(active.order_by(users.c.last_event_at.desc()).limit(count)).all()


def users_by_key(connection: Connection, keys: list[int]) -> dict[int, AnyRow]:
    return {
        u.key: u
        for u in connection.execute(select(users).where(among(connection, users.c.key, keys)))
    }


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


def standing_users(
    connection: Connection, user_ids: Sequence[str], generation: int
) -> tuple[dict[str, str], dict[str, AnyRow]]:
    """The ids that any of these have been merged into, and users_with_fits() for all that stand."""
    rows = users_with_fits(connection, user_ids, generation) if user_ids else {}
    unknown = set(user_ids) - rows.keys()
    if standing := merged_into(connection, unknown) if unknown else {}:
        rows |= users_with_fits(connection, list(standing.values()), generation)
    return standing, rows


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
