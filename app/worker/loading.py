"""Cuts the users into shards, and reads their log a shard at a time."""

import numpy as np
from sqlalchemy import Connection

from app.arrays import Ints, batches, offsets_of
from app.data.events import VisitRules
from app.data.visits import Visits, join
from app.models.descriptions import ITEM_COLUMNS, Descriptions
from app.store.fits import Roster
from app.store.items import items_since
from app.store.log import read_visits

SHARD_ROWS = 200_000
# A user takes about as much memory as this many rows, and more if vectors are long.
USER_COST_ROWS = 20


def shards_of(roster: Roster, dimensions: int = 0) -> list[Roster]:
    cuts = batches(roster.sizes + USER_COST_ROWS + dimensions // 16, SHARD_ROWS)
    return [roster.take(users) for users in cuts] or [roster]


def active_last(roster: Roster, most_rows: int) -> Ints:
    """The places of the users who were active last, up to about this many rows."""
    order = np.argsort(-roster.last_event_at)
    return np.sort(order[offsets_of(roster.sizes[order])[:-1] < most_rows])


def read_descriptions(connection: Connection) -> Descriptions:
    return Descriptions.of(items_since(connection, 0, *ITEM_COLUMNS))


def load_visits(connection: Connection, roster: Roster, rules: VisitRules) -> Visits:
    return join([read_visits(connection, shard.keys, rules) for shard in shards_of(roster)])
