"""Totals for the operator."""

from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from app.store.fits import PENDING
from app.store.items import catalogue_state
from app.store.tables import items, users


@dataclass(frozen=True)
class Totals:
    users: int
    items: int
    unlisted_items: int  # named by events but never posted, once posting decides the catalogue
    events: int
    pending_users: int
    last_event_at: int | None


def totals(connection: Connection) -> Totals:
    sums = func.count(), func.sum(users.c.events), func.max(users.c.last_event_at)
    n_users, n_events, last_event_at = connection.execute(select(*sums)).one()
    pending = connection.execute(select(func.count()).where(PENDING)).scalar_one()
    counts = select(func.count(), func.count().filter(~items.c.posted)).where(~items.c.deleted)
    n_items, unposted = connection.execute(counts).one()
    unlisted = unposted if catalogue_state(connection).curated else 0
    return Totals(n_users, n_items, unlisted, int(n_events or 0), pending, last_event_at)
