"""Removing data for good: one user's, or everything before a moment."""

from collections.abc import Iterator, Mapping, Sequence

from sqlalchemy import Connection, delete, select, update

from app import times
from app.store import identity
from app.store.aliases import standing_id
from app.store.database import Database
from app.store.dialect import among, hold_merges
from app.store.dump import holds_anything
from app.store.marks import WHOLE_USER, add_marks, erasure_times
from app.store.tables import arrivals, events, fits, generations, lists, merges, users
from app.store.users import drop_empty_users, lock_users, read_user, recount

_USERS_PER_PRUNE = 500
MOST_MARKED_ALIASES = 10  # the latest; a retry under an older one is too late to be expected


def erase_user(database: Database, user_id: str) -> bool:
    """An unknown id is marked too: it may have been pruned, or be on its way in."""
    with database.write() as connection:
        hold_merges(connection, alone=True)  # which also waits for any write that is under way
        user_id = standing_id(connection, user_id)
        is_known = holds_anything(connection, user_id)
        _erase(connection, user_id, times.now())
    database.flush_deletions()
    return is_known


def _erase(connection: Connection, user_id: str, moment: int) -> None:
    """The person, under all their ids."""
    key = lock_users(connection, {user_id})[user_id]
    unlinking = delete(merges).where(merges.c.into_id == user_id)
    links = connection.execute(unlinking.returning(merges.c.merged_at, merges.c.user_id))
    aliases = [alias for _, alias in sorted(map(tuple, links))]
    marks = [
        {"user_mark": identity.of_name(known_as), "row_mark": WHOLE_USER, "erased_at": moment}
        for known_as in (user_id, *aliases)
    ]
    log_rows = 0
    for table in (events, arrivals):
        # The time keeps out the rest. A retry with an event_id and no time of its own is dated now.
        may_pass = table.c.event_id.is_not(None) | (table.c.time >= moment)
        deletion = delete(table).where(table.c.user_key == key)
        for row, needs_mark in connection.execute(deletion.returning(table.c.identity, may_pass)):
            log_rows += 1
            for known_as in (user_id, *aliases[-MOST_MARKED_ALIASES:]) if needs_mark else ():
                row_mark = identity.of_erased(known_as, table.name, row)
                marks.append({"user_mark": identity.of_name(known_as), "row_mark": row_mark})
    add_marks(connection, marks)
    connection.execute(delete(lists).where(lists.c.user_id == user_id))
    connection.execute(delete(fits).where(fits.c.user_key == key))
    connection.execute(delete(users).where(users.c.key == key))
    connection.execute(update(generations).values(later_rows=generations.c.later_rows + log_rows))


def redo_erasures(database: Database, marks: Sequence[Mapping[str, int]]) -> int:
    """Carry out those that only another copy of the database has seen, as after a restore.

    Gives the number of users.
    """
    moments = {mark["user_mark"]: mark["erased_at"] for mark in marks if mark.get("erased_at")}
    if not moments:
        return 0
    with database.read() as connection:
        every_id = connection.scalars(select(users.c.user_id).execution_options(yield_per=10_000))
        user_ids = [user_id for user_id in every_id if identity.of_name(user_id) in moments]
        done_at = erasure_times(connection, user_ids)
    undone = {
        user_id: moment
        for user_id in user_ids
        if (moment := moments[identity.of_name(user_id)]) > done_at.get(user_id, 0)
    }
    for user_id, moment in undone.items():
        with database.write() as connection:
            hold_merges(connection, alone=True)
            user = read_user(connection, user_id)
            if user and (user.last_event_at or 0) >= moment:  # they have come back since
                remove_before(connection, [user.key], moment)
            else:
                _erase(connection, user_id, moment)
    database.flush_deletions()
    return len(undone)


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
            removed = remove_before(connection, [user.key for user in locked], moment)
        yield removed
    with database.write() as connection:
        hold_merges(connection, alone=True)
        has_user = select(users.c.key).where(users.c.user_id == merges.c.into_id).exists()
        connection.execute(delete(merges).where(merges.c.merged_at < moment, ~has_user))
    database.flush_deletions()


def remove_before(connection: Connection, keys: list[int], moment: int) -> int:
    removed: list[int] = []
    for table in (events, arrivals):
        old = delete(table).where(among(connection, table.c.user_key, keys), table.c.time < moment)
        removed += connection.scalars(old.returning(table.c.user_key)).all()
    # Their outcomes can no longer be told, so they keep their arm but leave the comparison.
    assigned = update(users).where(
        among(connection, users.c.key, keys), users.c.assigned_at < moment
    )
    dropped = connection.scalars(assigned.values(assigned_at=None).returning(users.c.key))
    recount(connection, changed := list({*removed, *dropped}))
    drop_empty_users(connection, changed)
    return len(removed)
