"""Reads what the models learn from, a shard of users at a time."""

import numpy as np
from sqlalchemy import Connection

from app import times
from app.arrays import Ints, batches, offsets_of, scattered
from app.data.catalogue import Catalogue
from app.data.log import Log
from app.data.recipe import Recipe
from app.models.corpus import Corpus
from app.store.fits import Roster
from app.store.log import read_log
from app.store.users import group_numbers

SHARD_ROWS = 200_000
# A user takes about as much memory as this many rows, and one more for so many dimensions.
USER_COST_ROWS, DIMENSIONS_A_ROW = 20, 16


def shards_of(roster: Roster, dimensions: int = 0) -> list[Roster]:
    costs = roster.sizes + USER_COST_ROWS + dimensions // DIMENSIONS_A_ROW
    return [roster.take(users) for users in batches(costs, SHARD_ROWS)] or [roster]


def active_last(roster: Roster, most_rows: int) -> Ints:
    """The places of the users who were active last, up to about this many rows."""
    order = np.argsort(-roster.last_event_at)
    return np.sort(order[offsets_of(roster.sizes[order])[:-1] < most_rows])


def read_corpus(
    connection: Connection,
    catalogue: Catalogue,
    recipe: Recipe,
    *,
    users: Roster | None,  # whose log it holds
    device: str | None,
) -> Corpus:
    shards = [] if users is None else shards_of(users)
    parts = [read_log(connection, shard.keys, recipe.visit_rules) for shard in shards]
    return Corpus(
        catalogue=catalogue,
        log=Log.join(parts) if parts else Log.empty(),
        now=times.now(),
        recipe=recipe,
        groups=group_numbers(connection),
        device=device,
    )


def sample_of(roster: Roster, most_users: int, most_rows: int) -> Roster:
    """At random, up to about these sizes."""
    order = np.argsort(scattered(roster.keys), kind="stable")[:most_users]
    return roster.take(np.sort(order[offsets_of(roster.sizes[order])[:-1] < most_rows]))


def count_visits(connection: Connection, users: Roster, recipe: Recipe) -> Ints:  # (users, 2)
    """The visits and openings of each user who has any, with one shard in memory at a time."""
    logs = (read_log(connection, shard.keys, recipe.visit_rules) for shard in shards_of(users))
    edges = (np.array([log.visits.offsets, log.visits.event_offsets], np.int64) for log in logs)
    return np.hstack([np.diff(part) for part in edges]).T
