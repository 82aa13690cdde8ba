"""The tasks of a generation. Each may run on another machine, and more than once."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from app import times
from app.arrays import Floats, Ints
from app.generation import user_model_type
from app.insight.experiments import count_returns
from app.learning.descriptions import Descriptions
from app.learning.shared import Shared, Tally, learn_quick, learn_shared
from app.nextitem.quick import QuickModel
from app.refit.fleet import Site
from app.refit.isolation import Outcome, fit_apart
from app.sessions.splits import keep
from app.sessions.visits import Visits, join
from app.store.database import Database
from app.store.dialect import end_if_stalled
from app.store.fits import Fit, Roster, read_fits, save_fits
from app.store.jobs import STALLED_SECONDS
from app.store.log import read_visits

T = TypeVar("T")


def hold(site: Site, value: T) -> T:
    """As a task's result, a value is sent once, and outlives the workers that hold it."""
    return value


def read_shard(site: Site, user_keys: Ints, n_items: int) -> Visits:
    with site.database.read() as connection:
        visits = read_visits(connection, user_keys, site.rules)
    # Events may name items that came after the generation began. Their users stay pending.
    is_known = visits.items < n_items
    return visits if is_known.all() else keep(visits, np.ones(len(visits.starts), bool), is_known)


def join_shards(site: Site, *parts: Visits) -> Visits:
    return join(list(parts))


def fit_quick_model(site: Site, items: Descriptions, visits: Visits) -> QuickModel:
    return learn_quick(items, visits)


def fit_shared(
    site: Site,
    items: Descriptions,
    visits: Visits,
    previous_vectors: Floats | None,
    pooled: bool,
    key_step: int,  # every user whose key is a multiple of this is among the visits
) -> Shared:
    typical = (
        visits.take(np.flatnonzero(visits.user_keys % key_step == 0)) if key_step > 1 else None
    )
    return learn_shared(
        items, visits, previous_vectors, pooled, site.rules.gap, site.device, typical
    )


@dataclass(frozen=True)
class Plan:
    generation_id: int
    shared: Shared
    until: int
    fallback_id: int  # the generation whose models stand in for failed fits; 0 for none
    sample_step: int


class Fitted(NamedTuple):
    tally: Tally
    returns: Floats  # of the users in an experiment, as count_returns() gives them
    failures: dict[int, str]


def fit_shard(
    site: Site, plan: Plan, roster: Roster, assigned: tuple[Ints, Ints], visits: Visits | None
) -> Fitted:
    """Stores the fits too. Nobody reads them until the generation is served."""
    n_items, dimensions = plan.shared.item_vectors.shape
    if visits is None:
        visits = read_shard(site, roster.keys, n_items)
    outcome = fit_apart(plan.shared.fitter(site.device), visits)
    rows = fit_rows(site.database, roster, outcome, plan.fallback_id)
    with site.database.write() as connection:
        end_if_stalled(connection, STALLED_SECONDS)
        save_fits(connection, plan.generation_id, rows)
    sample = b"".join(list(outcome.models.values())[:: plan.sample_step])
    return Fitted(
        Tally.of(visits, np.frombuffer(sample, user_model_type(dimensions)), n_items, plan.until),
        count_returns(*assigned, visits, plan.until, site.rules.gap),
        outcome.failures,
    )


def fit_rows(database: Database, roster: Roster, outcome: Outcome, fallback_id: int) -> list[Fit]:
    """A row for every user. One whose fit failed keeps their model from the fallback generation."""
    last, now = {}, times.now()
    if outcome.failures:
        with database.read() as connection:
            rows = read_fits(connection, fallback_id, list(outcome.failures))
        last = {row.user_key: (row.fitted_at, row.model) for row in rows}
    return [
        Fit(key, version, *last.get(key, (now, outcome.models.get(key))))
        for key, version in zip(roster.keys.tolist(), roster.versions.tolist(), strict=True)
    ]
