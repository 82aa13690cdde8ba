from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import kstest

from app.simulation.play import days_for, play
from app.simulation.worlds import WORLDS, make_world


def rescaled_waits(traffic, models):
    """The rate's integral between visits: unit exponentials if the model made the visits."""
    strengths = models.strengths(traffic.users, traffic.contents)
    waits, unspent = [], np.zeros(2)
    for visit in range(len(traffic.users) - 1):
        user, wait = traffic.users[visit], traffic.times[visit + 1] - traffic.times[visit]
        if traffic.users[visit + 1] != user:
            unspent = np.zeros(2)
            continue
        spent = (unspent + strengths[visit]) * -np.expm1(-models.decays[user] * wait)
        unspent += strengths[visit] - spent
        waits.append(models.base_rates[user] * wait + spent.sum())
    return waits


@pytest.mark.parametrize("name", ["paper", "bait", "null"])
def test_time_rescaling_accepts_the_true_model_and_rejects_a_wrong_one(name):
    rng = np.random.default_rng(3)
    world = make_world(name, 4, 200, rng)
    traffic = play(world, days_for(world, 4_000), rng)
    wrong = replace(world.models, decays=world.models.decays * 1.5)
    assert kstest(rescaled_waits(traffic, world.models), "expon").pvalue > 0.01
    assert kstest(rescaled_waits(traffic, wrong), "expon").pvalue < 0.001


@pytest.mark.parametrize("name", WORLDS)
def test_a_world_runs_long_enough_for_the_visits_asked(name):
    rng = np.random.default_rng(4)
    world = make_world(name, 100, 200, rng)
    traffic = play(world, days_for(world, 400), rng)
    assert len(traffic.users) / 100 == pytest.approx(400, rel=0.08)
    assert (np.diff(traffic.item_offsets) == 1).mean() == pytest.approx(0.8, abs=0.01)
