"""Appends events and arrivals to the log."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Table

from app import times
from app.records import Arrival, Event, check_arrival
from app.store import identity
from app.store.dialect import insert_rows
from app.store.items import ensure_items
from app.store.tables import arrivals, events, users
from app.store.users import lock_users

_COUNT_ROWS = """ON CONFLICT (user_id) DO UPDATE SET
    version = users.version + excluded.version,
    events = users.events + excluded.events,
    last_event_at = CASE WHEN users.last_event_at > excluded.last_event_at
        THEN users.last_event_at ELSE excluded.last_event_at END"""


@dataclass(frozen=True)
class Recorded:
    stored: int
    created_items: bool


def record_events(connection: Connection, batch: Sequence[Event]) -> Recorded:
    item_keys, created = ensure_items(connection, {event["item_id"] for event in batch})
    user_keys = lock_users(connection, {event["user_id"] for event in batch})
    now, rows = times.now(), []
    for event in batch:
        time, item_id = event.get("timestamp"), event["item_id"]
        time = now if time is None else time
        kind, event_id = event.get("event_type"), event.get("event_id")
        key = user_keys[event["user_id"]], identity.of_event(event_id, time, item_id, kind)
        details = event.get("weight"), event.get("duration"), event_id
        rows.append((*key, time, item_keys[item_id], kind, *details))
    return Recorded(_append(connection, events, rows, user_keys, n_events="1"), created)


def record_arrivals(connection: Connection, batch: Sequence[Arrival]) -> Recorded:
    item_keys, created = ensure_items(
        connection, {i for arrival in batch for i in arrival["items"]}
    )
    user_keys = lock_users(connection, {arrival["user_id"] for arrival in batch})
    now, rows = times.now(), []
    for row, arrival in enumerate(batch):
        time, item_ids, weights = arrival.get("timestamp"), arrival["items"], arrival.get("weights")
        time = now if time is None else time
        check_arrival(row, arrival, time)
        event_id = arrival.get("event_id")
        key = user_keys[arrival["user_id"]], identity.of_arrival(event_id, time, item_ids)
        packed_items = struct.pack(f"<{len(item_ids)}i", *map(item_keys.get, item_ids))
        packed_weights = struct.pack(f"<{len(weights)}d", *weights) if weights else None
        rows.append((*key, time, arrival.get("ended_at"), packed_items, packed_weights, event_id))
    stored = _append(connection, arrivals, rows, user_keys, n_events="length(item_keys) / 4")
    return Recorded(stored, created)


def _append(
    connection: Connection, table: Table, rows: list[Any], user_keys: dict[str, int], n_events: str
) -> int:
    """Insert the rows that are new, and raise their users' versions in the same transaction."""
    tail = f"ON CONFLICT DO NOTHING RETURNING user_key, {n_events}, time"
    stored = insert_rows(connection, table, table.columns.keys(), rows, tail)
    totals: dict[int, tuple[int, int, int]] = {}
    for user_key, count, time in stored:
        version, total, latest = totals.get(user_key, (0, 0, 0))
        totals[user_key] = version + 1, total + count, max(latest, time)
    changes = [(user_id, *totals[key]) for user_id, key in user_keys.items() if key in totals]
    columns = ("user_id", "version", "events", "last_event_at")
    insert_rows(connection, users, columns, changes, _COUNT_ROWS)
    return len(stored)
