"""The events that lists may have earned."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, select

from app.data.recipe import VisitRules
from app.data.served import Outcome
from app.store.dialect import among
from app.store.log import weight_under
from app.store.tables import arrivals, events, users


def _outcome_columns(rules: VisitRules) -> list[ColumnElement[Any]]:
    return [*events.c["time", "item_key", "event_type"], weight_under(rules), events.c.list_id]


def outcomes_of_users(
    connection: Connection, user_ids: Collection[str], since: int, rules: VisitRules
) -> dict[str, list[Outcome]]:
    """By user, in order of time."""
    named = select(users.c.key, users.c.user_id).where(among(connection, users.c.user_id, user_ids))
    ids, found = dict(connection.execute(named).all()), defaultdict(list)
    columns = _outcome_columns(rules)
    theirs = among(connection, events.c.user_key, ids), events.c.time >= since
    outcome: list[Any]
    for key, *outcome in connection.execute(select(events.c.user_key, *columns).where(*theirs)):
        found[ids[key]].append(Outcome(*outcome))
    visits = select(arrivals).where(
        among(connection, arrivals.c.user_key, ids), arrivals.c.time >= since
    )
    for arrival in connection.execute(visits):
        items = np.frombuffer(arrival.item_keys, "<i4").tolist()
        weights = (
            np.frombuffer(arrival.weights, "<f8").tolist() if arrival.weights else [1] * len(items)
        )
        opened = (
            Outcome(arrival.time, item, None, w, None)
            for item, w in zip(items, weights, strict=True)
            if w
        )
        found[ids[arrival.user_key]].extend(opened)
    return {user_id: sorted(rows, key=lambda row: row.time) for user_id, rows in found.items()}


def outcomes_naming(
    connection: Connection, list_ids: Collection[str], rules: VisitRules
) -> list[Outcome]:
    """Whoever sent them."""
    named = select(*_outcome_columns(rules)).where(
        among(connection, events.c.list_id, list_ids), events.c.list_id.is_not(None)
    )
    return [Outcome(*row) for row in connection.execute(named)]
