"""The lists that were served."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, Executable, bindparam, delete, func, select

from app import times
from app.data.served import NOBODY, REMEMBERED_DAYS, UNKNOWN_ITEM, ServedList
from app.store.aliases import redirected
from app.store.dialect import among, insert_rows, plain_rows, prepared
from app.store.items import keys_of_items
from app.store.marks import erasure_times
from app.store.tables import lists

REMEMBERED_FOR, MOST_REMEMBERED = REMEMBERED_DAYS * times.DAY, 100
LISTS_AT_ONCE = 5_000


def record_lists(connection: Connection, batch: Sequence[ServedList]) -> int:
    """One whose user has been erased since it was served is dropped."""
    standing = [
        row["user_id"]
        for row in redirected(connection, [{"user_id": one.user_id} for one in batch])
    ]
    erased_at = erasure_times(connection, {*standing, *(one.user_id for one in batch)})
    rows = [
        one._replace(user_id=user_id)
        for one, user_id in zip(batch, standing, strict=True)
        if one.served_at >= max(erased_at.get(user_id, 0), erased_at.get(one.user_id, 0))
    ]
    return len(
        insert_rows(
            connection, lists, ServedList._fields, rows, "ON CONFLICT DO NOTHING RETURNING 1"
        )
    )


def import_lists(connection: Connection, batch: Sequence[Mapping[str, Any]]) -> int:
    keys = keys_of_items(connection, {item_id for row in batch for item_id in row["items"]}, True)
    rows = [
        ServedList(
            list_id=row["list_id"],
            user_id=row.get("user_id") or NOBODY,
            served_at=row["served_at"],
            scenario=row.get("scenario"),
            experiment=row.get("experiment"),
            arm=row.get("arm"),
            exported=bool(row.get("exported")),
            first_place=int(row.get("offset") or 0),
            fatigue=row.get("fatigue"),
            item_keys=np.array([keys.get(i, UNKNOWN_ITEM) for i in row["items"]], "<i4").tobytes(),
        )
        for row in batch
    ]
    return record_lists(connection, rows)


@prepared
def _earlier_query(connection: Connection) -> Executable:
    """Nobody may have seen an exported list."""
    moment = lists.c.served_at
    theirs = lists.c.user_id == bindparam("user_id"), ~lists.c.exported
    during = moment >= bindparam("start"), moment < bindparam("end")
    latest = select(moment, lists.c.item_keys).where(*theirs, *during).order_by(moment.desc())
    return latest.limit(bindparam("most"))


def lists_of_earlier_days(
    connection: Connection, user_id: str, now: int, gap: int
) -> list[tuple[int, bytes]]:
    """Each one's age in days, and its items. They stay the same through a visit past midnight."""

    def between(start: int, end: int, most: int = MOST_REMEMBERED) -> list[Any]:
        return plain_rows(
            connection, _earlier_query(connection), user_id=user_id, start=start, end=end, most=most
        )

    midnight = now - now % times.DAY
    rows = between(midnight - REMEMBERED_FOR, midnight)
    if rows and rows[0][0] >= midnight - gap:
        since = [now, *(moment for moment, _ in between(midnight, now, LISTS_AT_ONCE)), rows[0][0]]
        if -np.diff(since).min() <= gap:
            midnight -= times.DAY
            rows = between(midnight - REMEMBERED_FOR, midnight)
    return [((midnight - moment - 1) // times.DAY + 1, keys) for moment, keys in rows]


def lists_before(connection: Connection, moment: int) -> Iterator[list[ServedList]]:
    """In batches that hold all of a user's, oldest first."""
    query = select(*lists.c[ServedList._fields]).where(lists.c.served_at < moment)
    query = query.order_by(lists.c.user_id, lists.c.served_at).execution_options(
        yield_per=LISTS_AT_ONCE
    )
    batch: list[ServedList] = []
    for row in connection.execute(query):
        if len(batch) >= LISTS_AT_ONCE and (
            row.user_id == NOBODY or row.user_id != batch[-1].user_id
        ):
            yield batch
            batch = []
        batch.append(ServedList(*row))
    if batch:
        yield batch


def latest_audience(connection: Connection, before: int, count: int) -> set[str]:
    """The users of so many of the latest default lists."""
    latest = select(lists.c.user_id).where(
        lists.c.served_at < before, lists.c.fatigue.is_not(None), ~lists.c.exported
    )
    return set(connection.scalars(latest.order_by(lists.c.served_at.desc()).limit(count)))


def lists_of_user(connection: Connection, user_id: str) -> list[ServedList]:
    """The latest, oldest first."""
    theirs = select(*lists.c[ServedList._fields]).where(lists.c.user_id == user_id)
    rows = connection.execute(theirs.order_by(lists.c.served_at.desc()).limit(2 * MOST_REMEMBERED))
    return [ServedList(*row) for row in rows][::-1]


def first_served_at(connection: Connection) -> int | None:
    return connection.scalar(select(func.min(lists.c.served_at)))


def delete_some_lists(connection: Connection, before: int) -> int:
    old = select(lists.c.list_id).where(lists.c.served_at < before).limit(LISTS_AT_ONCE)
    list_ids = connection.scalars(old).all()
    return connection.execute(
        delete(lists).where(among(connection, lists.c.list_id, list_ids))
    ).rowcount
