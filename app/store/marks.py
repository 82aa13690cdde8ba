"""What is kept of an erasure or a withdrawal, so that nothing comes back. See identity.py."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table, select

from app.store import identity
from app.store.aliases import aliases_of
from app.store.dialect import among, insert_rows
from app.store.tables import erasures

WHOLE_USER = 0  # the row mark that holds the time of the erasure
_KEEP_LATEST = """ON CONFLICT (user_mark, row_mark) DO UPDATE SET erased_at = excluded.erased_at
    WHERE excluded.erased_at > erasures.erased_at RETURNING 1"""


def add_marks(connection: Connection, batch: Sequence[Mapping[str, Any]]) -> int:
    """How many were new."""
    oldest_first = sorted(batch, key=lambda row: row.get("erased_at") or 0)
    latest = {(row["user_mark"], row["row_mark"]): row.get("erased_at") for row in oldest_first}
    rows = [(*marks, latest[marks]) for marks in sorted(latest)]
    return len(insert_rows(connection, erasures, erasures.columns.keys(), rows, _KEEP_LATEST))


def has_marks(connection: Connection) -> bool:
    return connection.exec_driver_sql("SELECT 1 FROM erasures LIMIT 1").first() is not None


def erasure_times(connection: Connection, user_ids: Collection[str]) -> dict[str, int]:
    """When each of these was last erased, if ever. Lock the users first, so none slips by."""
    if not has_marks(connection):
        return {}
    by_mark = {identity.of_name(user_id): user_id for user_id in user_ids}
    marked = select(erasures.c.user_mark, erasures.c.erased_at).where(
        among(connection, erasures.c.user_mark, by_mark)
    )
    moments: dict[str, int] = {}
    for mark, moment in connection.execute(marked.distinct()):
        # A file from release 0.1.0 has only marks of rows, with no time.
        moments[by_mark[mark]] = max(moments.get(by_mark[mark], 0), moment or 0)
    return moments


def withdrawal_mark(user_id: str, table: str, known_as: int) -> dict[str, int]:
    return {
        "user_mark": _of_withdrawals(user_id),
        "row_mark": identity.of_erased(user_id, table, known_as),
    }


def _of_withdrawals(user_id: str) -> int:
    return identity.of_name(f"{user_id}\0withdrawn")


def erased_among(
    connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]], identities: list[int]
) -> set[int]:
    """The places of the rows that an erasure or a withdrawal covers, by time or one by one."""
    if not has_marks(connection):
        return set()
    user_ids = {row["user_id"] for row in rows}
    standing = {user_id: user_id for user_id in user_ids} | aliases_of(connection, user_ids)
    moments = erasure_times(connection, standing)
    # A mark was made under whichever of the person's ids stood at the time.
    by_mark = {mark(id_): id_ for id_ in standing for mark in (identity.of_name, _of_withdrawals)}
    of_rows = among(connection, erasures.c.user_mark, by_mark), erasures.c.row_mark != WHOLE_USER
    user_marks = connection.scalars(select(erasures.c.user_mark).where(*of_rows).distinct()).all()
    marked_ids: dict[str, set[str]] = {}
    for user_id in map(by_mark.__getitem__, user_marks):
        marked_ids.setdefault(standing[user_id], set()).add(user_id)

    erased, places_of = set(), dict[int, list[int]]()
    for place, row in enumerate(rows if moments or marked_ids else ()):
        user_id, event_id = row["user_id"], row.get("event_id")
        if row["timestamp"] < max(moments.get(user_id, 0), moments.get(row.get("sent_as", ""), 0)):
            erased.add(place)
        for marked_id in marked_ids.get(user_id, ()):
            # A mark of the event_id alone covers every line of an order.
            for known_as in (
                identities[place],
                *([identity.of_name(event_id)] if event_id else []),
            ):
                mark = identity.of_erased(marked_id, table.name, known_as)
                places_of.setdefault(mark, []).append(place)
    if places_of:
        known = select(erasures.c.row_mark).where(
            among(connection, erasures.c.user_mark, user_marks),
            among(connection, erasures.c.row_mark, places_of),
        )
        erased.update(place for mark in connection.scalars(known) for place in places_of[mark])
    return erased
