"""The lists that were served."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Integer,
    bindparam,
    delete,
    func,
    select,
)

from app import times
from app.data.served import NOBODY, REMEMBERED_DAYS, UNKNOWN_ITEM, ServedList
from app.store.aliases import redirected
from app.store.dialect import among, insert_rows, listed_texts, plain_rows, prepared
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
    """Each user's latest, up to about `most`. Nobody may have seen an exported list."""
    named, newer = listed_texts(connection, "user_ids"), lists.alias()

    def theirs(table: Any) -> ColumnElement[bool]:
        return (
            (table.c.user_id == named.c.value)
            & ~table.c.exported
            & (table.c.served_at < bindparam("end"))
        )

    last = select(newer.c.served_at).where(theirs(newer), newer.c.served_at >= bindparam("start"))
    last = (
        last.order_by(newer.c.served_at.desc())
        .limit(1)
        .offset(bindparam("most", type_=Integer) - 1)
    )
    since = func.coalesce(last.correlate(named).scalar_subquery(), bindparam("start"))
    rows = select(*lists.c["user_id", "served_at", "item_keys"]).select_from(named)
    return rows.join(lists, theirs(lists) & (lists.c.served_at >= since))


def lists_of_earlier_days(
    connection: Connection, user_ids: Collection[str], now: int, gap: int
) -> dict[str, list[tuple[int, bytes]]]:
    """Each one's age in days, and its items. They stay the same through a visit past midnight."""

    def between(ids: Collection[str], start: int, end: int, most: int) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {}
        wanted = {"user_ids": list(ids), "start": start, "end": end, "most": most}
        for user_id, *row in plain_rows(connection, _earlier_query(connection), **wanted):
            found.setdefault(user_id, []).append(row)
        return {user_id: sorted(rows, reverse=True) for user_id, rows in found.items()}

    def before(ids: Collection[str], midnight: int) -> dict[str, list[Any]]:
        found = between(ids, midnight - REMEMBERED_FOR, midnight, MOST_REMEMBERED)
        return {
            user_id: [(at, (midnight - at - 1) // times.DAY + 1, keys) for at, keys in rows]
            for user_id, rows in found.items()
        }

    midnight = now - now % times.DAY
    found = before(user_ids, midnight)
    for user_id in [user_id for user_id, rows in found.items() if rows[0][0] >= midnight - gap]:
        today = between([user_id], midnight, now, LISTS_AT_ONCE).get(user_id, ())
        if -np.diff([now, *(at for at, _ in today), found[user_id][0][0]]).min() <= gap:
            found[user_id] = before([user_id], midnight - times.DAY).get(user_id, [])
    return {user_id: [row[1:] for row in rows] for user_id, rows in found.items()}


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
