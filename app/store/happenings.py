"""One user's stored rows as a person would read them, latest first."""

from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, func, select

from app.store.tables import arrivals, events


@dataclass(frozen=True)
class Happening:
    time: int
    item_keys: list[int]
    event_type: str | None = None
    rating: float | None = None
    weight: float | None = None


def history_page(connection: Connection, user_key: int, n: int, offset: int) -> list[Happening]:
    """Events and arrivals together."""
    columns = events.c["time", "item_key", "event_type", "rating", "weight"]
    of_events = select(*columns).where(events.c.user_key == user_key)
    of_arrivals = select(*arrivals.c["time", "item_keys"]).where(arrivals.c.user_key == user_key)
    n_arrivals = connection.scalar(of_arrivals.with_only_columns(func.count())) or 0
    skipped = max(offset - n_arrivals, 0)  # these events come before the page in any case
    of_events = of_events.order_by(events.c.time.desc(), events.c.identity).offset(skipped)
    of_arrivals = of_arrivals.order_by(arrivals.c.time.desc(), arrivals.c.identity)
    rows = [
        Happening(time, [item_key], *rest)
        for time, item_key, *rest in connection.execute(of_events.limit(offset - skipped + n))
    ]
    rows += [
        Happening(time, np.frombuffer(item_keys, "<i4").tolist())
        for time, item_keys in connection.execute(of_arrivals.limit(offset + n))
    ]
    return sorted(rows, key=lambda row: -row.time)[offset - skipped :][:n]
