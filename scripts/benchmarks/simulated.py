"""Runs an estimator on a synthetic world, as the worker would."""

from dataclasses import dataclass, replace

import numpy as np

from app import times
from app.arrays import Floats, Ints, unit
from app.data.splits import keep
from app.data.vectors import Vectors
from app.data.visits import Visits
from app.models.device import choose_device
from app.models.returns.confirmation import learn_confirmed_estimator
from app.models.returns.contents import Contents
from app.models.returns.estimators import UserFitter
from app.simulation.play import days_for, play
from app.simulation.worlds import World, make_world

# Worlds in which content has no effect, each with something that could pass for one.
TRAPS = ("levels follow taste", "one topic at the busy hour", "users leave", "a month's outage")
BUSY_SHARE, BUSY_HOURS = 0.35, (20, 22)


def simulate(name: str, n_users: int, n_visits: int, seed: int) -> tuple[World, Visits]:
    rng = np.random.default_rng(seed)
    world = make_world("null" if name in TRAPS else name, n_users, 1_000, rng)
    if name == TRAPS[0]:
        lean = world.tastes[:, 1] @ world.item_vectors[:2].T
        world = replace(
            world, models=replace(world.models, levels=(0.2 + 0.3 * lean).clip(0.05, 0.47))
        )
    elif name == TRAPS[1]:
        topic = np.flatnonzero(world.item_vectors @ world.item_vectors[0] > 0.7)

        def evening_read(users: Ints, days: Floats, rng: np.random.Generator) -> Ints:
            return np.where(days % 1 < BUSY_SHARE, rng.choice(topic, len(users)), -1)

        world = replace(world, distraction=evening_read)

    traffic = play(world, days_for(world, n_visits), rng)
    kept = np.ones(len(traffic.users), bool)
    if name == TRAPS[1]:  # squeeze that share of each day into the busy hours
        first, last = np.array(BUSY_HOURS) / 24
        into_day = np.interp(traffic.times % 1, [0, BUSY_SHARE, 1], [first, last, first + 1])
        traffic = replace(traffic, times=traffic.times // 1 + into_day)
    elif name == TRAPS[2]:
        kept = traffic.times < rng.exponential(traffic.days, n_users)[traffic.users]
    elif name == TRAPS[3]:
        kept = np.abs(traffic.times - traffic.days / 2) > 15
    return world, keep(traffic.visits(), kept)


@dataclass(frozen=True)
class Result:
    score: float
    taste_score: float
    claimed: bool
    stated_error: float
    true_error: float


def estimate(world: World, visits: Visits, pooled: bool = True) -> Result:
    cpu, vectors, users = choose_device("cpu"), Vectors.of(world.item_vectors), visits.user_keys
    estimator = learn_confirmed_estimator(
        visits, vectors, pooled=pooled, gap=30 * times.MINUTE, device=cpu
    )
    models = UserFitter(estimator, vectors, cpu)(visits)
    utility = models.vectors[:, 1]
    return Result(
        score=world.score(utility, users),
        taste_score=world.score(unit(Contents.of(visits, vectors).sums()), users),
        claimed=estimator.population.basis_is_returns,
        stated_error=float(models.utility_error.mean()),
        true_error=float(np.linalg.norm(utility - world.models.vectors[users, 1], axis=1).mean()),
    )
