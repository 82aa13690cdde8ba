"""Reads the whole log, a shard of users at a time."""

from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection

from app.arrays import batches
from app.refit.shared import ITEM_COLUMNS, Descriptions
from app.sessions.log import VisitRules
from app.sessions.visits import Visits, join
from app.store.fits import Roster, active_users
from app.store.items import items_since
from app.store.log import read_visits

SHARD_ROWS = 200_000
USER_COST_ROWS = 20  # a user takes about as much memory as this many rows

Progress = Callable[[str, int, int], None]  # stage, steps done, steps in all


@dataclass(frozen=True)
class Log:
    roster: Roster
    items: Descriptions
    visits: Visits


def shards_of(roster: Roster) -> list[Roster]:
    cuts = batches(roster.log_rows + USER_COST_ROWS, SHARD_ROWS)
    return [roster.take(users) for users in cuts] or [roster]


def load_log(
    connection: Connection, rules: VisitRules, progress: Progress = lambda *_: None
) -> Log:
    roster, parts, loaded = active_users(connection), [], 0
    for shard in shards_of(roster):
        parts.append(read_visits(connection, shard.keys, rules))
        progress("loading", loaded := loaded + len(shard.keys), len(roster.keys))
    return Log(roster, Descriptions.of(items_since(connection, 0, *ITEM_COLUMNS)), join(parts))
