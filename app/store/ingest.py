"""Appends events and arrivals to the log. Every row has its timestamp by now."""

import struct
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

from sqlalchemy import Connection, Table, bindparam, select, update

from app.data.recipe import IMPRESSION
from app.data.records import Arrival, Event
from app.store import identity
from app.store.aliases import redirected
from app.store.dialect import among, insert_rows
from app.store.items import ensure_items
from app.store.log import is_long
from app.store.marks import erased_among
from app.store.settings import stored_recipe
from app.store.tables import arrivals, events, users
from app.store.users import drop_empty_users, find_last_events

_COUNTS = (
    "user_id",
    "version",
    "log_rows",
    "events",
    "last_event_at",
    "fitted_version",
    "is_anonymous",
)
_ADD_COUNTS = """ON CONFLICT (user_id) DO UPDATE SET
    version = users.version + excluded.version,
    fitted_version = users.fitted_version + excluded.fitted_version,
    is_anonymous = users.is_anonymous AND excluded.is_anonymous,
    log_rows = users.log_rows + excluded.log_rows,
    events = users.events + excluded.events,
    last_event_at = CASE WHEN users.last_event_at > excluded.last_event_at
        THEN users.last_event_at ELSE excluded.last_event_at END
    RETURNING user_id, key, version, log_rows, events"""

_RATING = events.columns.keys().index("rating")

Sent = tuple[Any, bool]  # a row, and whether it is an impression


def record_events(connection: Connection, batch: Sequence[Event]) -> list[bool]:
    """For each row: False if it was stored, or erased, before."""
    batch = redirected(connection, batch)
    is_shown = _impressions(connection, batch)
    item_keys = ensure_items(
        connection,
        used={event["item_id"] for event, shown in zip(batch, is_shown, strict=True) if not shown},
        shown={event["item_id"] for event in compress(batch, is_shown)},
    )
    (user_keys, versions), rows = _count(connection, zip(batch, is_shown, strict=True), 1), []
    for event in batch:
        time, item_id = event["timestamp"], event["item_id"]
        kind, event_id = event.get("event_type"), event.get("event_id")
        key, mark = user_keys[event["user_id"]], identity.of_event(event_id, time, item_id, kind)
        weight, duration = event.get("weight"), event.get("duration")
        item_key, version, rating = item_keys[item_id], versions.get(key), event.get("rating")
        details = weight, duration, event_id, version, rating, event.get("list_id")
        rows.append((key, mark, time, item_key, kind, *details))
    stored = _append(connection, events, list(zip(batch, is_shown, strict=True)), rows)
    repeated = [row for row, is_new in zip(rows, stored, strict=True) if not is_new]
    _add_ratings(
        connection, {row[:2]: row for row in reversed(repeated) if row[_RATING] is not None}
    )
    return stored


def _impressions(connection: Connection, batch: Sequence[Event]) -> list[bool]:
    """Whether each is one, and has no weight."""
    if not any(event.get("event_type") == IMPRESSION for event in batch):
        return [False] * len(batch)
    usual = stored_recipe(connection).visit_rules.event_weights[IMPRESSION]
    weights = (usual if event.get("weight") is None else event["weight"] for event in batch)
    pairs = zip(batch, weights, strict=True)
    return [event.get("event_type") == IMPRESSION and weight == 0 for event, weight in pairs]


def _add_ratings(connection: Connection, rows: dict[tuple[int, int], Any]) -> None:
    """Give stored events that have no rating those of their repeats, which are by primary key."""
    if not rows:
        return
    unrated = select(*events.c["user_key", "identity"]).where(
        among(connection, events.c.user_key, {user for user, _ in rows}),
        among(connection, events.c.identity, {mark for _, mark in rows}),
        events.c.rating.is_(None),
    )
    changes = [
        {"user": user, "mark": mark, "rating": row[_RATING]}
        for user, mark in connection.execute(unrated)
        if (row := rows.get((user, mark)))
    ]
    if changes:
        chosen = events.c.user_key == bindparam("user"), events.c.identity == bindparam("mark")
        connection.execute(update(events).where(*chosen), changes)
        by_user = Counter(change["user"] for change in changes)
        raised = update(users).where(users.c.key == bindparam("user"))
        connection.execute(
            raised.values(version=users.c.version + bindparam("count")),
            [{"user": user, "count": count} for user, count in by_user.items()],
        )


def record_arrivals(connection: Connection, batch: Sequence[Arrival]) -> list[bool]:
    batch = redirected(connection, batch)
    item_keys = ensure_items(connection, {i for arrival in batch for i in arrival["items"]})
    sent = [(arrival, False) for arrival in batch]
    (user_keys, versions), rows = _count(connection, sent, 1), []
    for arrival in batch:
        time, item_ids, weights = arrival["timestamp"], arrival["items"], arrival.get("weights")
        event_id = arrival.get("event_id")
        key, mark = user_keys[arrival["user_id"]], identity.of_arrival(event_id, time, item_ids)
        packed_items = struct.pack(f"<{len(item_ids)}i", *map(item_keys.get, item_ids))
        packed_weights = struct.pack(f"<{len(weights)}d", *weights) if weights else None
        ended_at, version = arrival.get("ended_at"), versions.get(key)
        rows.append((key, mark, time, ended_at, packed_items, packed_weights, event_id, version))
    return _append(connection, arrivals, sent, rows)


def _count(
    connection: Connection, sent: Iterable[Sent], step: int
) -> tuple[dict[str, int], dict[int, int]]:
    """Add the rows to their users' counts, or take them off. Creates and locks the users too.

    An impression counts as fitted at once, so that it makes no refit due.
    Gives each user's key, and by key the version that those with a long log had before.
    """
    totals: dict[str, tuple[str, int, int, int, int, int, bool]] = {}
    for row, is_shown in sent:
        user_id, n_events = row["user_id"], step * len(row["items"]) if "items" in row else step
        is_anonymous = row.get("is_anonymous", False)
        if (old := totals.get(user_id)) is None:
            totals[user_id] = (
                user_id,
                step,
                step,
                n_events,
                row["timestamp"],
                step * is_shown,
                is_anonymous,
            )
        else:
            n_rows, latest = old[1] + step, max(old[4], row["timestamp"])
            n_shown, is_anonymous = old[5] + step * is_shown, old[6] and is_anonymous
            totals[user_id] = (
                user_id,
                n_rows,
                n_rows,
                old[3] + n_events,
                latest,
                n_shown,
                is_anonymous,
            )
    counted = insert_rows(connection, users, _COUNTS, sorted(totals.values()), _ADD_COUNTS)
    keys, versions = {}, {}
    for user_id, key, version, log_rows, n_events in counted:
        keys[user_id] = key
        if is_long(log_rows, n_events):
            versions[key] = version - totals[user_id][1]
    return keys, versions


def _append(
    connection: Connection, table: Table, batch: Sequence[Sent], rows: list[Any]
) -> list[bool]:
    """Insert the rows that are new. All were counted beforehand, since nearly all are."""
    erased = erased_among(connection, table, [sent for sent, _ in batch], [row[1] for row in rows])
    wanted = [row for place, row in enumerate(rows) if place not in erased] if erased else rows
    tail = "ON CONFLICT DO NOTHING RETURNING user_key, identity"
    inserted = insert_rows(connection, table, table.columns.keys(), wanted, tail)
    if len(inserted) == len(rows):
        return [True] * len(rows)

    new = dict.fromkeys(inserted, True)
    # Of two alike, the first was stored.
    stored = [place not in erased and new.pop(row[:2], False) for place, row in enumerate(rows)]
    refused = [
        (sent, row) for sent, row, is_new in zip(batch, rows, stored, strict=True) if not is_new
    ]
    _count(connection, (sent for sent, _ in refused), -1)
    # Any other duplicate has the time of the row that it repeats.
    mistimed = list({row[0] for (sent, _), row in refused if sent.get("event_id") or erased})
    if mistimed:
        find_last_events(connection, mistimed)
        drop_empty_users(connection, mistimed)
    return stored
