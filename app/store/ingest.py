"""Appends events and arrivals to the log. Every row has its timestamp by now."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Table

from app.records import Arrival, Event
from app.store import identity
from app.store.dialect import insert_rows
from app.store.erasure import without_erased
from app.store.items import ensure_items
from app.store.tables import arrivals, events, users
from app.store.users import lock_users

_COUNT_ROWS = """ON CONFLICT (user_id) DO UPDATE SET
    version = users.version + excluded.log_rows,
    log_rows = users.log_rows + excluded.log_rows,
    events = users.events + excluded.events,
    last_event_at = CASE WHEN users.last_event_at > excluded.last_event_at
        THEN users.last_event_at ELSE excluded.last_event_at END"""


@dataclass(frozen=True)
class Recorded:
    stored: list[bool]  # for each row sent: False if it was stored, or erased, before
    created_items: bool


def record_events(connection: Connection, batch: Sequence[Event]) -> Recorded:
    item_keys, created = ensure_items(connection, {event["item_id"] for event in batch})
    user_keys, rows = lock_users(connection, {event["user_id"] for event in batch}), []
    for event in batch:
        time, item_id = event["timestamp"], event["item_id"]
        kind, event_id = event.get("event_type"), event.get("event_id")
        key, mark = user_keys[event["user_id"]], identity.of_event(event_id, time, item_id, kind)
        weight, duration = event.get("weight"), event.get("duration")
        rows.append((key, mark, time, item_keys[item_id], kind, weight, duration, event_id))
    return Recorded(_append(connection, events, rows, user_keys), created)


def record_arrivals(connection: Connection, batch: Sequence[Arrival]) -> Recorded:
    item_keys, created = ensure_items(
        connection, {i for arrival in batch for i in arrival["items"]}
    )
    user_keys, rows = lock_users(connection, {arrival["user_id"] for arrival in batch}), []
    for arrival in batch:
        time, item_ids, weights = arrival["timestamp"], arrival["items"], arrival.get("weights")
        event_id = arrival.get("event_id")
        key = user_keys[arrival["user_id"]], identity.of_arrival(event_id, time, item_ids)
        packed_items = struct.pack(f"<{len(item_ids)}i", *map(item_keys.get, item_ids))
        packed_weights = struct.pack(f"<{len(weights)}d", *weights) if weights else None
        rows.append((*key, time, arrival.get("ended_at"), packed_items, packed_weights, event_id))
    return Recorded(_append(connection, arrivals, rows, user_keys), created)


def _append(
    connection: Connection, table: Table, rows: list[Any], user_keys: dict[str, int]
) -> list[bool]:
    """Insert the rows that are new, and raise their users' versions in the same transaction."""
    wanted = without_erased(connection, table, rows, user_keys)
    tail = "ON CONFLICT DO NOTHING RETURNING user_key, identity"
    new = set(insert_rows(connection, table, table.columns.keys(), wanted, tail))
    stored = []
    totals: dict[int, list[int]] = {}  # rows, events and the latest time
    for row in rows:
        stored.append(is_new := (key := row[:2]) in new)
        if is_new:
            new.remove(key)  # of two alike, the first was stored
            total = totals.setdefault(row[0], [0, 0, 0])
            total[0] += 1
            total[1] += 1 if table is events else len(row[4]) // 4
            total[2] = max(total[2], row[2])
    changes = [(user_id, *totals[key]) for user_id, key in user_keys.items() if key in totals]
    insert_rows(
        connection, users, ("user_id", "log_rows", "events", "last_event_at"), changes, _COUNT_ROWS
    )
    return stored
