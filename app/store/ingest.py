"""Appends events and arrivals to the log. Every row has its timestamp by now."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Table

from app.data.records import Arrival, Event
from app.store import identity
from app.store.dialect import insert_rows
from app.store.erasure import erased_among
from app.store.items import ensure_items
from app.store.tables import arrivals, events, users
from app.store.users import drop_empty_users, find_last_events

_COUNTS = ("user_id", "version", "log_rows", "events", "last_event_at")
_ADD_COUNTS = """ON CONFLICT (user_id) DO UPDATE SET
    version = users.version + excluded.version,
    log_rows = users.log_rows + excluded.log_rows,
    events = users.events + excluded.events,
    last_event_at = CASE WHEN users.last_event_at > excluded.last_event_at
        THEN users.last_event_at ELSE excluded.last_event_at END
    RETURNING user_id, key"""


@dataclass(frozen=True)
class Recorded:
    stored: list[bool]  # for each row sent: False if it was stored, or erased, before
    created_items: bool


def record_events(connection: Connection, batch: Sequence[Event]) -> Recorded:
    item_keys, created = ensure_items(connection, {event["item_id"] for event in batch})
    user_keys, rows = _count(connection, batch, 1), []
    for event in batch:
        time, item_id = event["timestamp"], event["item_id"]
        kind, event_id = event.get("event_type"), event.get("event_id")
        key, mark = user_keys[event["user_id"]], identity.of_event(event_id, time, item_id, kind)
        weight, duration = event.get("weight"), event.get("duration")
        rows.append((key, mark, time, item_keys[item_id], kind, weight, duration, event_id))
    return Recorded(_append(connection, events, batch, rows, user_keys), created)


def record_arrivals(connection: Connection, batch: Sequence[Arrival]) -> Recorded:
    item_keys, created = ensure_items(
        connection, {i for arrival in batch for i in arrival["items"]}
    )
    user_keys, rows = _count(connection, batch, 1), []
    for arrival in batch:
        time, item_ids, weights = arrival["timestamp"], arrival["items"], arrival.get("weights")
        event_id = arrival.get("event_id")
        key = user_keys[arrival["user_id"]], identity.of_arrival(event_id, time, item_ids)
        packed_items = struct.pack(f"<{len(item_ids)}i", *map(item_keys.get, item_ids))
        packed_weights = struct.pack(f"<{len(weights)}d", *weights) if weights else None
        rows.append((*key, time, arrival.get("ended_at"), packed_items, packed_weights, event_id))
    return Recorded(_append(connection, arrivals, batch, rows, user_keys), created)


def _count(connection: Connection, sent: Iterable[Any], step: int) -> dict[str, int]:
    """Add the rows to their users' counts, or take them off. Creates and locks the users too."""
    totals: dict[str, tuple[str, int, int, int, int]] = {}
    for row in sent:
        user_id, n_events = row["user_id"], step * len(row["items"]) if "items" in row else step
        if (old := totals.get(user_id)) is None:
            totals[user_id] = user_id, step, step, n_events, row["timestamp"]
        else:
            n_rows, latest = old[1] + step, max(old[4], row["timestamp"])
            totals[user_id] = user_id, n_rows, n_rows, old[3] + n_events, latest
    return dict(
        insert_rows(connection, users, _COUNTS, [totals[u] for u in sorted(totals)], _ADD_COUNTS)
    )


def _append(
    connection: Connection,
    table: Table,
    batch: Sequence[Any],
    rows: list[Any],
    user_keys: dict[str, int],
) -> list[bool]:
    """Insert the rows that are new. All were counted beforehand, since nearly all are."""
    erased = erased_among(connection, table, rows, user_keys)
    wanted = [row for row in rows if row[:2] not in erased] if erased else rows
    tail = "ON CONFLICT DO NOTHING RETURNING user_key, identity"
    inserted = insert_rows(connection, table, table.columns.keys(), wanted, tail)
    if len(inserted) == len(rows):
        return [True] * len(rows)

    new = dict.fromkeys(inserted, True)
    stored = [new.pop(row[:2], False) for row in rows]  # of two alike, the first was stored
    refused = [
        (sent, row) for sent, row, is_new in zip(batch, rows, stored, strict=True) if not is_new
    ]
    _count(connection, (sent for sent, _ in refused), -1)
    # Any other duplicate has the time of the row that it repeats.
    mistimed = list({row[0] for sent, row in refused if sent.get("event_id") or row[:2] in erased})
    if mistimed:
        find_last_events(connection, mistimed)
        drop_empty_users(connection, mistimed)
    return stored
