"""Starts a generation: the tasks that read the log, and all else that needs no torch."""

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from app.analysis.experiments import Assignments
from app.arrays import Ints, distinct
from app.data.splits import keep
from app.data.visits import Visits, join
from app.models.descriptions import Descriptions
from app.models.quick.fitting import learn_quick
from app.models.quick.model import QuickModel
from app.store.assignments import read_assignments
from app.store.database import AnyRow, Database
from app.store.fits import Roster, active_users
from app.store.items import catalogue_state
from app.store.jobs import job_state
from app.store.log import read_visits
from app.worker.executors import Crew, Site
from app.worker.loading import active_last, read_descriptions, shards_of

# What users share is learned from at most this many rows, which bounds the memory of any task.
MOST_SHARED_ROWS = 25_000_000
TYPICAL_SHARE = 0.2  # of those rows, from users chosen with no regard to what they did

T = TypeVar("T")


@dataclass
class Started:
    ticket: int  # the last request that the generation answers
    catalogue: AnyRow
    assigned: Assignments
    roster: Roster
    shards: list[Roster]
    key_step: int  # every user whose key is a multiple of this is learned from
    reads: list[tuple[Roster, Future[Visits]]]
    learned_from: list[Future[Any]]  # the descriptions and the visits
    quick: Future[QuickModel]


def start_reading(crew: Crew, database: Database) -> Started:
    with database.read() as connection:
        ticket, state = job_state(connection, "returns").requested, catalogue_state(connection)
        roster, assigned = active_users(connection), read_assignments(connection)
        teachers, key_step = _teachers(roster)
        reads = [
            (shard, crew.submit(read_shard, shard.keys, state.item_count))
            for shard in shards_of(teachers, state.dimensions)
        ]
        items = crew.submit(hold, read_descriptions(connection))
    visits = crew.submit(_join_shards, *(part for _, part in reads))
    quick, shards = crew.submit(_fit_quick, items, visits), shards_of(roster, state.dimensions)
    return Started(ticket, state, assigned, roster, shards, key_step, reads, [items, visits], quick)


def _teachers(roster: Roster) -> tuple[Roster, int]:
    """The users that shared models learn from, and the step between the keys of the typical ones.

    Items are best known from the users who were active last, but return times from any users.
    """
    total, typical_rows = int(roster.sizes.sum()), int(TYPICAL_SHARE * MOST_SHARED_ROWS)
    if total <= MOST_SHARED_ROWS:
        return roster, 1
    key_step = -(-total // typical_rows)
    typical = np.flatnonzero(roster.keys % key_step == 0)
    latest = active_last(roster, MOST_SHARED_ROWS - typical_rows)
    return roster.take(distinct(np.concatenate([typical, latest]))), key_step


def hold(site: Site, value: T) -> T:
    """As a task's result, a value is sent once, and outlives the workers that hold it."""
    return value


def read_shard(site: Site, user_keys: Ints, n_items: int) -> Visits:
    with site.database.read() as connection:
        visits = read_visits(connection, user_keys, site.rules)
    # Events may name items that came after the generation began. Their users stay pending.
    is_known = visits.items < n_items
    return visits if is_known.all() else keep(visits, np.ones(len(visits.starts), bool), is_known)


def _join_shards(site: Site, *parts: Visits) -> Visits:
    return join(list(parts))


def _fit_quick(site: Site, items: Descriptions, visits: Visits) -> QuickModel:
    return learn_quick(items, visits)
