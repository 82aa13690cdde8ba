"""Reads the log back as visits."""

from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Executable, Table, case, func, select

from app import times
from app.arrays import Ints, offsets_of
from app.data.events import Arrivals, Events, VisitRules
from app.data.visits import Visits, cut_visits
from app.store.dialect import among, joined_columns, plain_rows, prepared, split_numbers
from app.store.tables import arrivals, events, users


def read_visits(connection: Connection, user_keys: Ints, rules: VisitRules) -> Visits:
    return cut_visits(
        _read_events(connection, user_keys, rules.event_weights),
        _read_arrivals(connection, user_keys),
        rules.gap,
    )


def newest_users(connection: Connection, most_events: int) -> Ints:
    """The keys of the users who joined last, up to about this many events."""
    query = (
        select(users.c.key, users.c.events).order_by(users.c.key.desc()).limit(most_events // 10)
    )
    keys, counts = np.array(list(map(tuple, connection.execute(query))), np.int64).reshape(-1, 2).T
    return keys[offsets_of(counts)[:-1] < most_events]


def _joined(connection: Connection, table: Table, *columns: ColumnElement[Any]) -> Executable:
    # Identity order settles ties in time the same way whatever order the rows arrived in.
    rows = select(table.c.user_key, table.c.time, *columns)
    return joined_columns(
        connection, rows.where(among(connection, table.c.user_key, "keys")), *table.primary_key
    )


@prepared
def _events_query(connection: Connection, *type_weights: tuple[str, float]) -> Executable:
    by_type = [case(dict(type_weights), value=events.c.event_type)] if type_weights else []
    weight = func.coalesce(events.c.weight, *by_type, 1)
    duration = func.coalesce(events.c.duration, 0)
    return _joined(connection, events, events.c.item_key, weight, duration)


@prepared
def _arrivals_query(connection: Connection) -> Executable:
    items, weights = arrivals.c.item_keys, arrivals.c.weights
    duration = func.coalesce(arrivals.c.ended_at - arrivals.c.time, 0)
    sizes = func.length(items), func.coalesce(func.length(weights), 0)
    return _joined(connection, arrivals, duration, *sizes, items, weights)


def _read_events(connection: Connection, user_keys: Ints, type_weights: dict[str, float]) -> Events:
    query = _events_query(connection, *type_weights.items())
    [columns] = plain_rows(connection, query, keys=user_keys.tolist())
    keys, starts, items = map(split_numbers, columns[:3])
    weights, durations = (split_numbers(text, float) for text in columns[3:])
    ends = starts + np.rint(durations * times.SECOND).astype(np.int64)
    return Events(*(own[weights > 0] for own in (keys, starts, ends, items, weights)))


def _read_arrivals(connection: Connection, user_keys: Ints) -> Arrivals:
    [columns] = plain_rows(connection, _arrivals_query(connection), keys=user_keys.tolist())
    keys, starts, durations, item_bytes, weight_bytes = map(split_numbers, columns[:5])
    items, given = (
        np.frombuffer(packed or b"", kind)
        for packed, kind in zip(columns[5:], ("<i4", "<f8"), strict=True)
    )
    counts, weights = item_bytes // items.itemsize, np.ones(len(items))
    weights[np.repeat(weight_bytes > 0, counts)] = given
    return Arrivals(keys, starts, starts + durations, offsets_of(counts), items, weights)
