"""Reads the log back as arrays: whole, or only the end of a long one."""

from collections.abc import Set
from typing import Any, TypeVar

import numpy as np
from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Executable,
    Select,
    Table,
    Text,
    bindparam,
    case,
    func,
    literal,
    or_,
    select,
    type_coerce,
)

from app import times
from app.arrays import Ints, offsets_of
from app.data.events import Arrivals, Events, type_code
from app.data.history import WINDOW, Tail
from app.data.log import Log
from app.data.openings import FirstOpenings
from app.data.opinions import Opinions, last_words
from app.data.recipe import LIKE_TYPES, VisitRules
from app.store.dialect import (
    among,
    joined_columns,
    plain_rows,
    prepared,
    rows_as_json,
    split_lines,
    split_numbers,
)
from app.store.tables import arrivals, events, users

SAMPLED_USERS, MOST_SAMPLED_EVENTS, SAMPLED_OPENINGS = 200, 20_000, 1_000

TypeWeights = tuple[tuple[str, float], ...]
AnySelect = Select[*tuple[Any, ...]]
Rows = TypeVar("Rows", Events, Arrivals)


def is_long(log_rows: int, n_events: int) -> bool:
    """From here on, a user's new rows are indexed by `user_version`. Most never pay for that."""
    return log_rows > WINDOW or n_events > WINDOW


def read_log(connection: Connection, user_keys: Ints, rules: VisitRules) -> Log:
    keys, weights = user_keys.tolist(), _type_weights(rules)
    return Log.of(
        _read_events(connection, _events_query(connection, weights, False), keys=keys),
        _read_arrivals(connection, _arrivals_query(connection, False), keys=keys),
        rules.gap,
    )


def read_tail(connection: Connection, user_key: int, rules: VisitRules) -> Tail:
    """The database picks the latest events and the first on each item, and sends only those."""
    weight, theirs = _weight(_type_weights(rules)), events.c.user_key == user_key
    firsts = select(events.c.item_key, func.min(events.c.time)).where(theirs, weight > 0)
    by_item = firsts.group_by(events.c.item_key).subquery()
    [joined] = plain_rows(connection, joined_columns(connection, select(by_item)))
    items, first_times = map(split_numbers, joined)
    opinions = _event_rows(weight).where(theirs, _opinion(weight).is_not(None)).subquery()
    said = last_words(_read_events(connection, joined_columns(connection, select(opinions))))
    tail = Tail(
        user_key=user_key,
        events=Events.empty(),
        arrivals=Arrivals.empty(),
        first_openings=FirstOpenings.of(items, first_times),
        opinions=said,
        standing=Opinions.of(said),
    )

    parts = []
    for kind in (weight > 0, weight == 0):
        newest_first = events.c.time.desc(), events.c.identity.desc()
        latest = _event_rows(weight).where(theirs, kind).order_by(*newest_first).limit(WINDOW)
        parts.append(
            _read_events(connection, joined_columns(connection, select(latest.subquery())))
        )
    # An arrival's items are packed where SQL cannot look, so all of them are read.
    every_arrival = _read_arrivals(connection, _arrivals_query(connection, False), keys=[user_key])
    return tail.extended(Events.join(parts), every_arrival)


def extend_tail(connection: Connection, tail: Tail, version: int, rules: VisitRules) -> Tail:
    """With the rows added since the user had this version. None may have been deleted."""
    new = {"keys": [tail.user_key], "version": version}
    return tail.extended(
        _read_events(connection, _events_query(connection, _type_weights(rules), True), **new),
        _read_arrivals(connection, _arrivals_query(connection, True), **new),
    )


def items_by_type(
    connection: Connection, user_keys: list[int], types: Set[str]
) -> dict[int, dict[str, list[int]]]:
    """By user and then by type in lower case: the items with such an event, in all their log."""
    found: dict[int, dict[str, list[int]]] = {}
    if types and user_keys:
        wanted = {"keys": user_keys, "types": [*types, *(name.lower() for name in types)]}
        for user, event_type, item in connection.scalar(_typed_query(connection), wanted) or ():
            found.setdefault(user, {}).setdefault(event_type.lower(), []).append(item)
    return found


@prepared
def _typed_query(connection: Connection) -> Executable:
    # SQL lowers only ASCII on some databases.
    spellings = events.c.event_type, func.lower(events.c.event_type, type_=Text)
    rows = select(*events.c["user_key", "event_type", "item_key"]).where(
        among(connection, events.c.user_key, "keys"),
        or_(*(among(connection, spelling, "types") for spelling in spellings)),
    )
    return rows_as_json(connection, select(rows.distinct().subquery()))


def newest_users(connection: Connection, most_events: int) -> Ints:
    """The keys of the users who joined last, up to about this many events."""
    query = (
        select(users.c.key, users.c.events).order_by(users.c.key.desc()).limit(most_events // 10)
    )
    return _up_to(connection, query, most_events)


def latest_openings(connection: Connection, rules: VisitRules) -> Ints:
    """The items of the latest openings by the users who were active last."""
    ordinary = select(users.c.key, users.c.events).where(
        users.c.events.between(1, MOST_SAMPLED_EVENTS)
    )
    latest = ordinary.order_by(users.c.last_event_at.desc()).limit(SAMPLED_USERS)
    visits = read_log(connection, _up_to(connection, latest, MOST_SAMPLED_EVENTS), rules).visits
    return visits.items[np.argsort(visits.item_times, kind="stable")[-SAMPLED_OPENINGS:]]


def _up_to(connection: Connection, keys_and_events: AnySelect, most_events: int) -> Ints:
    rows = list(map(tuple, connection.execute(keys_and_events)))
    keys, counts = np.array(rows, np.int64).reshape(-1, 2).T
    return keys[offsets_of(counts)[:-1] < most_events]


def weight_under(rules: VisitRules) -> ColumnElement[float]:
    return _weight(_type_weights(rules))


def _type_weights(rules: VisitRules) -> TypeWeights:
    return tuple(rules.event_weights.items())


def _weight(type_weights: TypeWeights) -> ColumnElement[float]:
    return func.coalesce(events.c.weight, case(dict(type_weights), value=events.c.event_type), 1)


def _opinion(weight: ColumnElement[float]) -> ColumnElement[str]:
    """As text, which alone can hold infinities on both databases. Null for none.

    Merely opening an item again is no like: it takes a type or a weight that says so.
    """
    has_like_type = events.c.event_type.in_([literal(name) for name in LIKE_TYPES])
    is_weighed_by_hand = events.c.event_type.is_(None) & (events.c.weight >= 1)
    return case(
        (weight == 0, None),
        (weight < 0, "-inf"),
        (events.c.rating.is_not(None), events.c.rating.cast(Text)),
        (has_like_type | is_weighed_by_hand | (weight > 1), "inf"),
    )


def _event_rows(weight: ColumnElement[float]) -> AnySelect:
    return select(
        *events.c["user_key", "identity", "time", "item_key"],
        func.coalesce(events.c.event_type, ""),
        weight,
        func.coalesce(events.c.duration, 0),
        type_coerce(func.coalesce(_opinion(weight), "nan"), Double),
    )


def _of_users(connection: Connection, table: Table, rows: AnySelect, only_new: bool) -> Executable:
    rows = rows.where(among(connection, table.c.user_key, "keys"))
    if only_new:
        rows = rows.where(table.c.user_version >= bindparam("version"))
    return joined_columns(connection, rows)


def _by_identity(rows: Rows) -> Rows:
    """That settles ties in time the same way whatever order the rows arrived in."""
    users, identities = rows.users, rows.identities
    is_next = (users[1:] > users[:-1]) | (users[1:] == users[:-1]) & (
        identities[1:] > identities[:-1]
    )
    return rows if is_next.all() else rows.take(np.lexsort((identities, users)))


@prepared
def _events_query(connection: Connection, type_weights: TypeWeights, only_new: bool) -> Executable:
    return _of_users(connection, events, _event_rows(_weight(type_weights)), only_new)


@prepared
def _arrivals_query(connection: Connection, only_new: bool) -> Executable:
    rows = select(
        *arrivals.c["user_key", "identity", "time"],
        func.coalesce(arrivals.c.ended_at - arrivals.c.time, 0),
        func.length(arrivals.c.item_keys),
        func.coalesce(func.length(arrivals.c.weights), 0),
        *arrivals.c["item_keys", "weights"],
    )
    return _of_users(connection, arrivals, rows, only_new)


def _read_events(connection: Connection, query: Executable, **parameters: Any) -> Events:
    [(keys, identities, starts, items, types, weights, seconds, opinions)] = plain_rows(
        connection, query, **parameters
    )
    starts, names = split_numbers(starts), split_lines(types)
    codes = {name: type_code(name) for name in set(names)}
    rows = Events(
        users=split_numbers(keys),
        identities=split_numbers(identities),
        starts=starts,
        ends=starts + np.rint(split_numbers(seconds, float) * times.SECOND).astype(np.int64),
        items=split_numbers(items),
        types=np.fromiter(map(codes.__getitem__, names), np.int64, len(names)),
        weights=split_numbers(weights, float),
        opinions=split_numbers(opinions, float),
    )
    return _by_identity(rows)


def _read_arrivals(connection: Connection, query: Executable, **parameters: Any) -> Arrivals:
    [(*numbers, packed_items, packed_weights)] = plain_rows(connection, query, **parameters)
    keys, identities, starts, durations, item_bytes, weight_bytes = map(split_numbers, numbers)
    items = np.frombuffer(packed_items or b"", "<i4")
    sizes, weights = item_bytes // items.itemsize, np.ones(len(items))
    weights[np.repeat(weight_bytes > 0, sizes)] = np.frombuffer(packed_weights or b"", "<f8")
    rows = Arrivals(
        users=keys,
        identities=identities,
        starts=starts,
        ends=starts + durations,
        item_offsets=offsets_of(sizes),
        items=items,
        weights=weights,
    )
    return _by_identity(rows)
