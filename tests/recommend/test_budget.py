"""How much utility the default list holds, in worlds where the truth is known."""

import numpy as np
import pytest
from scipy.special import softmax

from app.analysis.evaluation.fitting import Fitted
from app.recommend.defaults import ListDefaults
from app.recommend.pipeline import make_lists
from app.recommend.request import ListRequest
from app.simulation.corpus import corpus_of
from benchmarks.simulated import simulate


def top_tens(fitted, users, objective=None, **defaults):
    request, now = ListRequest(objective=objective), fitted.corpus.now
    made = make_lists(fitted.published, fitted.users(users), request, ListDefaults(**defaults), now)
    return np.array([[int(item["item_id"]) for item in one.items] for one in made])


def test_a_budget_buys_utility_for_no_more_hits_than_it_allows():
    world, visits = simulate("bait", 700, 80, seed=0)
    fitted, users = Fitted.of(corpus_of(world, visits)), visits.user_keys[:300]
    chances = softmax(world.attraction[users] @ world.item_vectors.T, axis=1)
    lists = [top_tens(fitted, users, hit_budget=budget) for budget in (0, 0.05, 0.2)]
    plain, usual, generous = (np.take_along_axis(chances, one, 1).sum() for one in lists)
    assert plain > usual > 0.95 * plain > generous > 0.8 * plain
    assert np.diff([world.list_utility(users, one).mean() for one in lists]).min() > 0.015


def test_where_picks_cannot_be_predicted_the_default_is_the_papers_ranking():
    world, visits = simulate("paper", 1, 12_000, seed=0)
    fitted, users = Fitted.of(corpus_of(world, visits)), visits.user_keys
    assert top_tens(fitted, users).tolist() == top_tens(fitted, users, "utility").tolist()
    assert world.list_utility(users, top_tens(fitted, users)) == pytest.approx(0.47, abs=0.03)
