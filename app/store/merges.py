"""Makes one user of two."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, delete, insert, literal, null, select, update

from app import times
from app.data.filters.syntax import FilterError, both, parse, with_user_values
from app.data.records import InvalidRow
from app.store.aliases import aliases_of, merged_into, reclaim, standing_id
from app.store.database import AnyRow
from app.store.dialect import hold_merges
from app.store.erasure import remove_before
from app.store.marks import erasure_times
from app.store.tables import arrivals, events, fits, lists, merges, users
from app.store.users import lock_users, read_user, read_users, recount


def merge_users(connection: Connection, batch: Sequence[Mapping[str, Any]]) -> int:
    """Apply the rows in order, and count those that were new."""
    hold_merges(connection, alone=True)
    count = 0
    for number, row in enumerate(batch):
        user_id, into = row["user_id"], standing_id(connection, row["into"])
        if (earlier := standing_id(connection, user_id)) == into or _was_erased(connection, row):
            continue
        if earlier != user_id:  # as on a shared computer, where it would make one person of two
            raise InvalidRow(number, "user_id", f"{user_id!r} has been merged into {earlier!r}")
        try:
            _merge(connection, user_id, into, row)
        except FilterError as error:
            raise InvalidRow(
                number, "user_id", f"the two filters are too much together: {error}"
            ) from None
        count += 1
    return count


def sign_ins_to_do(connection: Connection, batch: Sequence[Mapping[str, Any]]) -> list[Any]:
    """Sites repeat a sign-in on every page, and those repeats need not hold up other writers."""
    into = merged_into(connection, {row["user_id"] for row in batch})
    accounts = {
        u.user_id
        for u in read_users(connection, [row["into"] for row in batch])
        if not u.is_anonymous
    }
    return [
        row
        for row in batch
        if row["into"] not in accounts
        or (row["user_id"] != row["into"] and row["user_id"] not in into)
    ]


def sign_in(connection: Connection, batch: Sequence[Mapping[str, Any]], is_public: bool) -> None:
    """As merge_users(), for a tracker: what it may not do is passed over, with no sign of why."""
    hold_merges(connection, alone=True)
    batch = [row for row in batch if not _was_erased(connection, row)]
    reclaim(connection, {row["into"] for row in batch})
    lock_users(connection, {standing_id(connection, row["into"]) for row in batch})
    for row in batch:
        if not is_public or _is_only_anonymous(connection, row["user_id"]):
            try:
                merge_users(connection, [{**row, "by_write_key": is_public}])
            except InvalidRow:
                continue


def _is_only_anonymous(connection: Connection, user_id: str) -> bool:
    if user := read_user(connection, user_id):
        return bool(user.is_anonymous) and not aliases_of(connection, [user_id])
    return not aliases_of(connection, [user_id]) and not erasure_times(connection, [user_id])


def _was_erased(connection: Connection, row: Mapping[str, Any]) -> bool:
    """Since the time of a merge that a file or a retry brings."""
    if row.get("merged_at") is None:
        return False
    moments = erasure_times(connection, [row["user_id"], row["into"]]).values()
    return any(row["merged_at"] < moment for moment in moments)


def _merge(connection: Connection, user_id: str, into: str, row: Mapping[str, Any]) -> None:
    if read_user(connection, user_id) is None:
        lock_users(connection, {into})
    else:
        lock_users(connection, {user_id, into})
        found = {user.user_id: user for user in read_users(connection, [user_id, into])}
        _absorb(connection, found[user_id], found[into])
    connection.execute(update(lists).where(lists.c.user_id == user_id).values(user_id=into))
    connection.execute(update(merges).where(merges.c.into_id == user_id).values(into_id=into))
    how = {
        "merged_at": row.get("merged_at") or times.now(),
        "by_write_key": bool(row.get("by_write_key")),
    }
    connection.execute(insert(merges).values(user_id=user_id, into_id=into, **how))


def _absorb(connection: Connection, user: AnyRow, into: AnyRow) -> None:
    # A child's filter must go on reading the child's age, though the parent's takes its place.
    own, winning = user.attributes or {}, into.attributes or {}
    lost = {name: own[name] for name in own if winning.get(name, own[name]) != own[name]}
    if item_filter := both(
        into.item_filter, user.item_filter and with_user_values(user.item_filter, lost)
    ):
        parse(item_filter)
    assigned = into if into.arm is not None else user
    fields = {
        "item_filter": item_filter,
        "attributes": own | winning or None,
        "group_id": into.group_id or user.group_id,
        **{name: getattr(assigned, name) for name in ("arm", "assigned_at", "experiment")},
        # By more than the rows gained, which tells readers that the log has not merely grown.
        "version": users.c.version + user.log_rows,
    }
    connection.execute(update(users).where(users.c.key == into.key).values(fields))
    for table in (events, arrivals):
        theirs, held = table.c.user_key == user.key, table.alias()
        is_repeat = select(held).where(
            held.c.user_key == into.key, held.c.identity == table.c.identity
        )
        moved = update(table).where(theirs, ~is_repeat.exists())
        connection.execute(moved.values(user_key=literal(into.key), user_version=null()))
        connection.execute(delete(table).where(theirs))
    connection.execute(delete(fits).where(fits.c.user_key == user.key))
    connection.execute(delete(users).where(users.c.key == user.key))
    recount(connection, [into.key])
    for erased_at in erasure_times(connection, [into.user_id]).values():
        remove_before(connection, [into.key], erased_at)
