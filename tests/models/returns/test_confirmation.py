from dataclasses import replace

import numpy as np
import pytest

from app import times
from app.data.splits import split_time
from app.data.vectors import Vectors
from app.models.returns.confirmation import learn_confirmed_estimator
from app.models.returns.estimators import UserFitter, learn_estimator
from benchmarks.simulated import simulate
from tests.conftest import CPU
from tests.samples import visits_of

SETTINGS = {"pooled": True, "gap": 30 * times.MINUTE, "device": CPU}


def claims(learn, visits, item_vectors):
    return learn(visits, Vectors.of(item_vectors), **SETTINGS).population.basis_is_returns


def test_a_claim_is_withdrawn_once_later_returns_go_against_it():
    world, visits = simulate("bait", 1_000, 80, seed=0)
    assert claims(learn_confirmed_estimator, visits, world.item_vectors)
    # From here on, every visit is credited to the opposite of what was opened.
    is_late = visits.item_times >= split_time(visits, 0.8)
    turned = replace(visits, items=visits.items + len(world.item_vectors) * is_late)
    vectors = np.vstack([world.item_vectors, -world.item_vectors])
    assert claims(learn_estimator, turned, vectors)
    assert not claims(learn_confirmed_estimator, turned, vectors)


@pytest.mark.parametrize("pace", [times.HOUR, times.DAY])
def test_users_who_come_at_fixed_intervals_give_no_claim(pace):
    rng, lengths = np.random.default_rng(0), np.arange(300) % 50 + 20
    users = np.arange(300).repeat(lengths)
    turns = np.concatenate([np.arange(length) for length in lengths])
    # They work through the catalogue in order, and then stop: content seems to foretell that.
    items = turns + rng.integers(3, size=len(turns))
    angles = np.arange(items.max() + 1) / 25
    vectors = np.column_stack([np.cos(angles), np.sin(angles)])
    visits = visits_of(users, (turns + rng.integers(30, size=300)[users]) * pace, items)
    assert not claims(learn_confirmed_estimator, visits, vectors)


def test_no_vector_is_longer_than_one_and_a_half():
    world, visits = simulate("bait", 50, 40, seed=0)
    vectors = Vectors.of(world.item_vectors)
    estimator = learn_estimator(visits, vectors, **SETTINGS)
    effects = replace(estimator.population.effects, values=20 + estimator.population.effects.values)
    wild = replace(estimator.population, effects=effects, basis_is_returns=True)
    fits = UserFitter(replace(estimator, population=wild), vectors, CPU)(visits)
    assert 1.49 < np.linalg.norm(fits.vectors, axis=2).max() <= 1.5
