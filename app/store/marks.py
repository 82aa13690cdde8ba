"""What is kept of an erasure, so that nothing from before it comes back. See identity.py."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table, select

from app.store import identity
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


def erased_among(
    connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]], identities: list[int]
) -> set[int]:
    """The places of the rows that an erasure covers: by their time, or else one by one."""
    moments = erasure_times(connection, {row["user_id"] for row in rows})
    erased, places_of = set(), dict[int, list[int]]()
    for place, row in enumerate(rows if moments else ()):
        user_id, event_id = row["user_id"], row.get("event_id")
        if user_id not in moments:
            continue
        if row["timestamp"] < moments[user_id]:
            erased.add(place)
            continue
        # Up to schema 0003, an event's identity was that of its event_id alone.
        for known_as in (identities[place], *([identity.of_name(event_id)] if event_id else [])):
            mark = identity.of_erased(user_id, table.name, known_as)
            places_of.setdefault(mark, []).append(place)
    if places_of:
        known = select(erasures.c.row_mark).where(
            among(connection, erasures.c.user_mark, map(identity.of_name, moments)),
            among(connection, erasures.c.row_mark, places_of),
        )
        erased.update(place for mark in connection.scalars(known) for place in places_of[mark])
    return erased
