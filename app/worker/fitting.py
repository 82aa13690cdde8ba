"""The tasks that fit return times. Each may run on another machine, and more than once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from app.analysis.experiments import count_returns
from app.arrays import Floats, Ints
from app.data.visits import Visits
from app.generation import user_model_type
from app.models.descriptions import Descriptions
from app.models.shared import Shared, Tally, learn_shared
from app.store.dialect import end_if_stalled
from app.store.fits import Roster, save_fits
from app.store.jobs import STALLED_SECONDS
from app.worker.executors import Site
from app.worker.isolation import fit_apart, fit_rows
from app.worker.reading import read_shard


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
