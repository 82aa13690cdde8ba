"""Reads the log back as visits."""

from itertools import chain
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Table, case, func, literal, select

from app import times
from app.arrays import Ints, offsets_of
from app.sessions.log import Arrivals, Events, VisitRules
from app.sessions.visits import Visits, cut_visits
from app.store.dialect import among, plain_rows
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


def _rows(
    connection: Connection, table: Table, user_keys: Ints, *columns: ColumnElement[Any]
) -> list[Any]:
    # Identity order settles ties in time the same way whatever order the rows arrived in.
    query = (
        select(table.c.user_key, table.c.time, *columns)
        .where(among(connection, table.c.user_key, user_keys.tolist()))
        .order_by(table.c.user_key, table.c.identity)
    )
    return plain_rows(connection, query)


def _read_events(connection: Connection, user_keys: Ints, type_weights: dict[str, float]) -> Events:
    by_type = (
        case(type_weights, value=events.c.event_type, else_=1.0) if type_weights else literal(1.0)
    )
    weight, duration = func.coalesce(events.c.weight, by_type), func.coalesce(events.c.duration, 0)
    rows = _rows(connection, events, user_keys, events.c.item_key, weight, duration)
    table = np.fromiter(chain.from_iterable(rows), np.float64, 5 * len(rows)).reshape(-1, 5)
    table = table[table[:, 3] > 0]
    keys, starts, items = table[:, :3].astype(np.int64).T
    ends = starts + np.rint(table[:, 4] * times.SECOND).astype(np.int64)
    return Events(keys, starts, ends, items, table[:, 3])


def _read_arrivals(connection: Connection, user_keys: Ints) -> Arrivals:
    ended_at = func.coalesce(arrivals.c.ended_at, arrivals.c.time)
    rows = _rows(
        connection, arrivals, user_keys, ended_at, arrivals.c.item_keys, arrivals.c.weights
    )
    keys, starts, ends = (np.array([row[column] for row in rows], np.int64) for column in range(3))
    counts = np.array([len(row[3]) // 4 for row in rows], np.int64)
    items = np.frombuffer(b"".join([row[3] for row in rows]), "<i4")
    weights = np.ones(len(items))
    weighted = np.repeat(np.array([row[4] is not None for row in rows], bool), counts)
    weights[weighted] = np.frombuffer(b"".join([row[4] for row in rows if row[4]]), "<f8")
    return Arrivals(keys, starts, ends, offsets_of(counts), items, weights)
