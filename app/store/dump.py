"""Streams what is stored, as rows in the order of the export columns."""

import json
import struct
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from sqlalchemy import Connection, Select, select

from app.store.items import catalogue_state, item_values
from app.store.marks import erasure_times
from app.store.tables import (
    arrivals,
    erasures,
    events,
    experiments,
    items,
    list_days,
    lists,
    merges,
    scenarios,
    users,
)

Rows = Iterator[tuple[Any, ...]]


def _stream(
    connection: Connection, query: Select[*tuple[Any, ...]], user_id: str | None = None
) -> Rows:
    if user_id is not None:
        query = query.where(users.c.user_id == user_id)
    with connection.execute(query.execution_options(yield_per=2_000)) as result:
        for rows in result.partitions():
            yield from map(tuple, rows)


def _item_ids(connection: Connection) -> list[str]:
    return list(connection.scalars(select(items.c.item_id).order_by(items.c.key)))


def dump_events(connection: Connection, user_id: str | None) -> Rows:
    item_ids = _item_ids(connection)
    query = select(
        users.c.user_id,
        *events.c[
            "item_key", "time", "event_type", "weight", "duration", "event_id", "rating", "list_id"
        ],
    )
    query = query.join_from(users, events, events.c.user_key == users.c.key).order_by(
        users.c.user_id, events.c.time, events.c.identity
    )
    return (
        (user, item_ids[key], *rest) for user, key, *rest in _stream(connection, query, user_id)
    )


def dump_arrivals(connection: Connection, user_id: str | None) -> Rows:
    item_ids = _item_ids(connection)
    query = select(
        users.c.user_id, *arrivals.c["time", "item_keys", "weights", "ended_at", "event_id"]
    )
    query = query.join_from(users, arrivals, arrivals.c.user_key == users.c.key).order_by(
        users.c.user_id, arrivals.c.time, arrivals.c.identity
    )
    for user, time, keys, weights, *rest in _stream(connection, query, user_id):
        opened = [item_ids[key] for (key,) in struct.iter_unpack("<i", keys)]
        yield user, time, opened, weights and np.frombuffer(weights, "<f8").tolist(), *rest


def dump_items(connection: Connection, _: None) -> Rows:
    """Items that only events have named are left out: posting them would change the catalogue."""
    query = select(items).where(items.c.posted | items.c.deleted).order_by(items.c.item_id)
    curated = catalogue_state(connection).curated
    for row in _stream(connection, query):
        stored = dict(zip(items.c.keys(), row, strict=True))
        yield stored["item_id"], *item_values(stored).values(), curated


def dump_users(connection: Connection, user_id: str | None) -> Rows:
    query = select(
        *users.c[
            "user_id",
            "group_id",
            "arm",
            "assigned_at",
            "experiment",
            "attributes",
            "item_filter",
            "is_anonymous",
        ]
    )
    rows = _stream(connection, query.order_by(users.c.user_id), user_id)
    while batch := list(islice(rows, 2_000)):
        erased_at = erasure_times(connection, [row[0] for row in batch])
        yield from ((*row, erased_at.get(row[0])) for row in batch)


def dump_merges(connection: Connection, user_id: str | None) -> Rows:
    query = select(merges).order_by(merges.c.user_id)
    return _stream(
        connection, query if user_id is None else query.where(merges.c.into_id == user_id)
    )


def dump_scenarios(connection: Connection, _: None) -> Rows:
    return _stream(connection, select(scenarios).order_by(scenarios.c.name))


def dump_erasures(connection: Connection, _: None) -> Rows:
    for *marks, moment in _stream(connection, select(erasures).order_by(*erasures.primary_key)):
        yield *(mark.to_bytes(8, signed=True).hex() for mark in marks), moment


def dump_lists(connection: Connection, user_id: str | None) -> Rows:
    item_ids, query = _item_ids(connection), select(lists).order_by(lists.c.list_id)
    theirs = query if user_id is None else query.where(lists.c.user_id == user_id)
    for list_id, user, *rest, keys in _stream(connection, theirs):
        # A dot is no item's id. It holds the place of a candidate that was unknown.
        shown = [item_ids[key] if key >= 0 else "." for (key,) in struct.iter_unpack("<i", keys)]
        yield list_id, user or None, *rest, shown


def dump_list_days(connection: Connection, _: None) -> Rows:
    return _stream(connection, select(list_days).order_by(list_days.c.day))


def dump_experiments(connection: Connection, _: None) -> Rows:
    rows = _stream(connection, select(experiments).order_by(experiments.c.started_at))
    return ((name, json.loads(plan), *rest) for name, plan, *rest in rows)


def holds_anything(connection: Connection, user_id: str) -> bool:
    columns = users.c.user_id, merges.c.into_id, lists.c.user_id
    return any(
        connection.scalar(select(column).where(column == user_id).limit(1)) for column in columns
    )
