"""Removing data for good: one user's, or everything before a moment."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table, delete, func, select, update

from app.store import identity
from app.store.database import Database
from app.store.dialect import among, insert_rows
from app.store.tables import arrivals, erasures, events, fits, generations, users
from app.store.users import drop_empty_users, find_last_events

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


def erased_among(
    connection: Connection, table: Table, rows: list[Any], user_keys: dict[str, int]
) -> set[tuple[int, int]]:
    """The keys of the rows that were erased before. Lock the users first, so none slips by."""
    if connection.exec_driver_sql("SELECT 1 FROM erasures LIMIT 1").first() is None:
        return set()
    by_mark = {identity.of_user(user_id): user_id for user_id in user_keys}
    marked = select(erasures.c.user_mark).where(among(connection, erasures.c.user_mark, by_mark))
    returned = {
        user_keys[by_mark[mark]]: by_mark[mark] for mark in connection.scalars(marked.distinct())
    }
    marks = {
        identity.of_erased(returned[row[0]], table.name, row[1]): row[:2]
        for row in rows
        if row[0] in returned
    }
    known = marked.with_only_columns(erasures.c.row_mark).where(
        among(connection, erasures.c.row_mark, marks)
    )
    return {marks[mark] for mark in connection.scalars(known)} if marks else set()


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
    find_last_events(connection, keys)
    drop_empty_users(connection, keys)
