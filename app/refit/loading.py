"""Reads the whole log, a shard of users at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from app.arrays import batches, offsets_of
from app.refit.shared import ITEM_COLUMNS, Descriptions
from app.sessions.log import VisitRules
from app.sessions.visits import Visits, join
from app.store.fits import Roster, active_users
from app.store.items import items_since
from app.store.log import read_visits

SHARD_ROWS = 200_000
USER_COST_ROWS = (
    20  # a user takes about as much memory as this many rows, and more if vectors are long
)

Progress = Callable[[str, int, int], None]  # stage, steps done, steps in all


@dataclass(frozen=True)
class Log:
    roster: Roster
    items: Descriptions
    visits: Visits


def shards_of(roster: Roster, dimensions: int = 0) -> list[Roster]:
    cuts = batches(roster.log_rows + USER_COST_ROWS + dimensions // 16, SHARD_ROWS)
    return [roster.take(users) for users in cuts] or [roster]


def load_log(
    connection: Connection,
    rules: VisitRules,
    progress: Progress = lambda *_: None,
    most_rows: int | None = None,
) -> Log:
    """With `most_rows`, the visits are only those of the users who were active last."""
    roster, parts, loaded = active_users(connection), [], 0
    chosen = roster
    if most_rows is not None and roster.log_rows.sum() > most_rows:
        order = np.argsort(-roster.last_event_at)
        chosen = roster.take(np.sort(order[offsets_of(roster.log_rows[order])[:-1] < most_rows]))
    for shard in shards_of(chosen):
        parts.append(read_visits(connection, shard.keys, rules))
        progress("loading", loaded := loaded + len(shard.keys), len(chosen.keys))
    return Log(roster, Descriptions.of(items_since(connection, 0, *ITEM_COLUMNS)), join(parts))
