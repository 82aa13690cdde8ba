"""Removing data for good: one user's, or everything before a moment."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table, delete, func, select, update

from app.store import identity
from app.store.database import Database
from app.store.dialect import among, insert_rows
from app.store.tables import arrivals, erasures, events, fits, generations, users

_USERS_PER_PRUNE = 500


def erase_user(database: Database, user_id: str) -> bool:
    with database.write() as connection:
        # The user's row goes first: that waits for any write or fit of theirs that is under way.
        deletion = delete(users).where(users.c.user_id == user_id)
        user = connection.execute(deletion.returning(users.c.key, users.c.log_rows)).first()
        if user is None:
            return False
        user_mark = identity.of_user(user_id)
        for table in (events, arrivals):
            erased = connection.scalars(
                delete(table).where(table.c.user_key == user.key).returning(table.c.identity)
            )
            marks = [identity.of_erased(user_id, table.name, row) for row in erased]
            add_erasures(connection, [{"user_mark": user_mark, "row_mark": mark} for mark in marks])
        connection.execute(delete(fits).where(fits.c.user_key == user.key))
        connection.execute(
            update(generations).values(later_rows=generations.c.later_rows + user.log_rows)
        )
    return True


def add_erasures(connection: Connection, batch: Sequence[Mapping[str, int]]) -> int:
    rows = [(row["user_mark"], row["row_mark"]) for row in batch]
    tail = "ON CONFLICT DO NOTHING RETURNING 1"
    return len(insert_rows(connection, erasures, ("user_mark", "row_mark"), rows, tail))


def without_erased(
    connection: Connection, table: Table, rows: list[Any], user_keys: dict[str, int]
) -> list[Any]:
    """Drop rows that were erased before. Call it with the users locked, so no erasure slips by."""
    if connection.exec_driver_sql("SELECT 1 FROM erasures LIMIT 1").first() is None:
        return rows
    by_mark = {identity.of_user(user_id): user_id for user_id in user_keys}
    marked = select(erasures.c.user_mark).where(among(connection, erasures.c.user_mark, by_mark))
    returned = {
        user_keys[by_mark[mark]]: by_mark[mark] for mark in connection.scalars(marked.distinct())
    }
    if not returned:
        return rows
    marks = {
        row[:2]: identity.of_erased(returned[row[0]], table.name, row[1])
        for row in rows
        if row[0] in returned
    }
    known = marked.with_only_columns(erasures.c.row_mark).where(
        among(connection, erasures.c.row_mark, marks.values())
    )
    erased = set(connection.scalars(known))
    rows = [row for row in rows if marks.get(row[:2]) not in erased]
    _drop_empty_users(connection, list(returned.keys() - {row[0] for row in rows}))
    return rows


def _drop_empty_users(connection: Connection, keys: list[int]) -> None:
    empty = among(connection, users.c.key, keys), users.c.log_rows == 0
    connection.execute(delete(fits).where(fits.c.user_key.in_(select(users.c.key).where(*empty))))
    connection.execute(
        delete(users).where(*empty, users.c.group_id.is_(None), users.c.assigned_at.is_(None))
    )


def prune(database: Database, moment: int) -> Iterator[int]:
    """Delete events and arrivals that started before the moment. Yields each step's count."""
    after = ""
    while True:
        with database.write() as connection:
            step = select(users.c.user_id, users.c.key).where(users.c.user_id > after)
            locked = connection.execute(
                step.order_by(users.c.user_id).limit(_USERS_PER_PRUNE).with_for_update()
            ).all()
            if not locked:
                return
            after, keys = locked[-1].user_id, [user.key for user in locked]
            removed: list[int] = []
            for table in (events, arrivals):
                old = delete(table).where(
                    among(connection, table.c.user_key, keys), table.c.time < moment
                )
                removed += connection.scalars(old.returning(table.c.user_key)).all()
            # Their outcomes can no longer be told, so they keep their arm but leave the comparison.
            assigned = update(users).where(
                among(connection, users.c.key, keys), users.c.assigned_at < moment
            )
            dropped = connection.scalars(assigned.values(assigned_at=None).returning(users.c.key))
            _recount(connection, list({*removed, *dropped}))
        yield len(removed)


def _recount(connection: Connection, keys: list[int]) -> None:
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
    connection.execute(chosen.where(users.c.log_rows == 0).values(last_event_at=None))
    _drop_empty_users(connection, keys)
