"""The tasks of a refit that each take one shard of users, and what they add up to."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from app.analysis.activity import Activity
from app.analysis.drifting import Regulars
from app.analysis.figures import add_traffic, daily_traffic
from app.arrays import Floats, Ints
from app.data.events import IMPRESSION_CODE
from app.data.log import Log
from app.data.openings import FirstOpenings
from app.data.recipe import VisitRules
from app.data.vectors import Vectors
from app.models.forecast.model import Forecaster
from app.models.returns.model import ReturnsModel
from app.store.database import Database
from app.store.dialect import end_if_stalled
from app.store.fits import Roster, save_fits
from app.store.jobs import STALLED_SECONDS
from app.store.log import read_log
from app.worker.isolation import fit_apart, fit_rows


def read_shard(database: Database, user_keys: Ints, rules: VisitRules, n_items: int) -> Log:
    with database.read() as connection:
        log = read_log(connection, user_keys, rules)
    # Events may name items that came after the generation began. Their users stay pending.
    return log.of_known_items(n_items)


@dataclass(frozen=True)
class ShardPlan:
    """What is the same for every shard."""

    generation_id: int
    fallback_id: int  # the generation whose models stand in for failed fits; 0 for none
    returns: ReturnsModel
    forecaster: Forecaster
    vectors: Vectors
    rules: VisitRules
    device: str | None
    until: int  # the present
    earliest_believed: int  # an event dated before this makes no item old
    sample_step: int


@dataclass(frozen=True)
class Tally:
    """What a generation keeps of some users. Those of shards add up to the whole log's."""

    until: int
    n_users: int  # with a visit
    n_impressions: int
    failures: dict[int, str]
    sample: list[bytes]  # of their models
    first_openings: FirstOpenings
    activity: Activity
    traffic: Ints
    in_week: Floats  # expected visits and active days
    regulars: list[Regulars]

    def __add__(self, other: Self) -> Self:
        firsts = other.first_openings
        return type(self)(
            until=self.until,
            n_users=self.n_users + other.n_users,
            n_impressions=self.n_impressions + other.n_impressions,
            failures=self.failures | other.failures,
            sample=self.sample + other.sample,
            first_openings=self.first_openings.plus(firsts.items, firsts.times),
            activity=self.activity + other.activity,
            traffic=add_traffic(self.traffic, other.traffic),
            in_week=self.in_week + other.in_week,
            regulars=self.regulars + other.regulars,
        )


def fit_shard(database: Database, plan: ShardPlan, roster: Roster) -> Tally:
    """Stores the fits too. Nobody reads them until the generation is served."""
    log = read_shard(database, roster.keys, plan.rules, len(plan.vectors))
    visits, is_believed = log.visits, log.visits.item_times >= plan.earliest_believed
    fit = partial(plan.returns.fit_users, vectors=plan.vectors, device=plan.device)
    outcome = fit_apart(fit, visits)
    rows = fit_rows(database, roster, outcome, plan.fallback_id)
    with database.write() as connection:
        end_if_stalled(connection, STALLED_SECONDS)
        save_fits(connection, plan.generation_id, rows)
    outlook = plan.forecaster.outlook(visits, plan.until)
    return Tally(
        until=plan.until,
        n_users=len(visits),
        n_impressions=int((log.weightless.types == IMPRESSION_CODE).sum()),
        failures=outcome.failures,
        sample=list(outcome.models.values())[:: plan.sample_step],
        first_openings=FirstOpenings.of(visits.items[is_believed], visits.item_times[is_believed]),
        activity=Activity.of(visits, plan.until),
        traffic=daily_traffic(visits, plan.until),
        in_week=np.array([outlook.visits.sum(), outlook.active_days.sum()]),
        regulars=[Regulars.of(visits, plan.until, plan.forecaster.clock)],
    )
