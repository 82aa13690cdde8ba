"""Takes back events that were sent by mistake, or that a user wants forgotten."""

from typing import Any

import numpy as np
from sqlalchemy import Connection, delete, select, update

from app.store import identity
from app.store.aliases import standing_id
from app.store.database import Database
from app.store.dialect import hold_merges
from app.store.marks import add_marks, withdrawal_mark
from app.store.tables import arrivals, events, generations, items
from app.store.users import drop_empty_users, lock_users, recount


def withdraw(database: Database, user_id: str, event_id: str | None, item_id: str | None) -> bool:
    """All that has the event id, or else all on the item. False if there was nothing."""
    with database.write() as connection:
        hold_merges(connection)
        user_id = standing_id(connection, user_id)
        key = lock_users(connection, {user_id}, names_them=False)[user_id]
        if event_id is None:
            count, known_as = _of_item(connection, key, item_id)
        else:
            count, known_as = _of_event_id(connection, key, event_id)
        add_marks(connection, [withdrawal_mark(user_id, *row) for row in known_as])
        if count:
            recount(connection, [key])
            connection.execute(
                update(generations).values(later_rows=generations.c.later_rows + count)
            )
        drop_empty_users(connection, [key])
    return count > 0


Withdrawn = tuple[int, list[tuple[str, int]]]  # how many rows, and the tables and identities to bar


def _of_event_id(connection: Connection, key: int, event_id: str) -> Withdrawn:
    """It is barred even if it has not come yet."""
    count = sum(
        connection.execute(
            delete(log).where(log.c.user_key == key, log.c.event_id == event_id)
        ).rowcount
        for log in (events, arrivals)
    )
    return count, [(log.name, identity.of_name(event_id)) for log in (events, arrivals)]


def _of_item(connection: Connection, key: int, item_id: str | None) -> Withdrawn:
    item_key = connection.scalar(select(items.c.key).where(items.c.item_id == item_id))
    if item_key is None:
        return 0, []
    on_item = delete(events).where(events.c.user_key == key, events.c.item_key == item_key)
    known_as = [
        (events.name, row) for row in connection.scalars(on_item.returning(events.c.identity))
    ]
    count, theirs = len(known_as), arrivals.c.user_key == key
    for arrival in connection.execute(select(arrivals).where(theirs)).all():
        item_keys = np.frombuffer(arrival.item_keys, "<i4")
        if (is_kept := item_keys != item_key).all():
            continue
        # The visit still took place.
        rest: dict[str, Any] = {"item_keys": item_keys[is_kept].tobytes()}
        if arrival.weights:
            rest["weights"] = np.frombuffer(arrival.weights, "<f8")[is_kept].tobytes() or None
        connection.execute(
            update(arrivals).where(theirs, arrivals.c.identity == arrival.identity).values(rest)
        )
        known_as += [(arrivals.name, arrival.identity)] if arrival.event_id is None else []
        count += 1
    return count, known_as
