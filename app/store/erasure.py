"""Removing data for good: one user's, or everything before a moment."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table, delete, func, select, update

from app import times
from app.store import identity
from app.store.database import Database
from app.store.dialect import among, insert_rows
from app.store.marks import WHOLE_USER, add_marks, erasure_times
from app.store.tables import arrivals, events, fits, generations, users
from app.store.users import drop_empty_users, find_last_events, lock_users, read_user

_USERS_PER_PRUNE = 500


def erase_user(database: Database, user_id: str) -> bool:
    """An unknown id is marked too: it may have been pruned, or be on its way in."""
    with database.write() as connection:
        tail = "ON CONFLICT DO NOTHING RETURNING 1"
        is_unknown = insert_rows(connection, users, ("user_id",), [(user_id,)], tail)
        # That waits for any write or fit of theirs that is under way.
        key = lock_users(connection, {user_id})[user_id]
        _erase(connection, user_id, key, times.now())
    database.flush_deletions()
    return not is_unknown


def _erase(connection: Connection, user_id: str, key: int, moment: int) -> None:
    user_mark = identity.of_name(user_id)
    marks = [{"user_mark": user_mark, "row_mark": WHOLE_USER, "erased_at": moment}]
    log_rows = 0
    for table in (events, arrivals):
        # The time keeps out the rest. A retry with an event_id and no time of its own is dated now.
        may_pass = table.c.event_id.is_not(None) | (table.c.time >= moment)
        deletion = delete(table).where(table.c.user_key == key)
        for row, needs_mark in connection.execute(deletion.returning(table.c.identity, may_pass)):
            log_rows += 1
            if needs_mark:
                row_mark = identity.of_erased(user_id, table.name, row)
                marks.append({"user_mark": user_mark, "row_mark": row_mark})
    add_marks(connection, marks)
    connection.execute(delete(fits).where(fits.c.user_key == key))
    connection.execute(delete(users).where(users.c.key == key))
    connection.execute(update(generations).values(later_rows=generations.c.later_rows + log_rows))


def redo_erasures(database: Database, marks: Sequence[Mapping[str, int]]) -> None:
    """Carry out those that only another copy of the database has seen, as after a restore."""
    moments = {mark["user_mark"]: mark["erased_at"] for mark in marks if mark.get("erased_at")}
    if not moments:
        return
    with database.read() as connection:
        every_id = connection.scalars(select(users.c.user_id).execution_options(yield_per=10_000))
        user_ids = [user_id for user_id in every_id if identity.of_name(user_id) in moments]
        done_at = erasure_times(connection, user_ids)
    for user_id in user_ids:
        moment = moments[identity.of_name(user_id)]
        if done_at.get(user_id, 0) >= moment:
            continue
        with database.write() as connection:
            key = lock_users(connection, {user_id})[user_id]
            user = read_user(connection, user_id)
            if user and (user.last_event_at or 0) >= moment:  # they have come back since
                _remove_before(connection, [key], moment)
            else:
                _erase(connection, user_id, key, moment)
    database.flush_deletions()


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
                break
            after = locked[-1].user_id
            removed = _remove_before(connection, [user.key for user in locked], moment)
        yield removed
    database.flush_deletions()


def _remove_before(connection: Connection, keys: list[int], moment: int) -> int:
    removed: list[int] = []
    for table in (events, arrivals):
        old = delete(table).where(among(connection, table.c.user_key, keys), table.c.time < moment)
        removed += connection.scalars(old.returning(table.c.user_key)).all()
    # Their outcomes can no longer be told, so they keep their arm but leave the comparison.
    assigned = update(users).where(
        among(connection, users.c.key, keys), users.c.assigned_at < moment
    )
    dropped = connection.scalars(assigned.values(assigned_at=None).returning(users.c.key))
    _recount(connection, list({*removed, *dropped}))
    return len(removed)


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
