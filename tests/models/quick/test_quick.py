from itertools import groupby

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import logsumexp

from app.data.openings import Openings
from app.models.interface import Models
from app.models.quick import statistics as counting
from app.models.quick.model import QuickModel
from app.models.quick.replay import replay
from tests.samples import catalogue_of, corpus_of, visits_of


def fit(users, times, items, n_items):
    return QuickModel.fit(corpus_of(users, times, items, catalogue_of(n_items)), Models())


def top(model, history, n_items, count):
    scores = model.log_probabilities(np.array(history, int), n_items)
    assert logsumexp(scores) == pytest.approx(0, abs=1e-4)
    return np.argsort(-scores)[:count]


def test_it_learns_what_follows_what():
    rng = np.random.default_rng(0)
    items = ((rng.integers(200, size=(400, 1)) + np.arange(12)) % 200).ravel()
    times = np.sort(rng.integers(10**9, size=(400, 12))).ravel()
    model = fit(np.arange(400).repeat(12), times, items, 200)
    assert np.mean([top(model, [i - 1, i], 200, 1)[0] == i + 1 for i in range(1, 199)]) > 0.9


def test_it_keeps_up_with_a_catalogue_that_turns_over_daily():
    rng = np.random.default_rng(0)
    days, users = rng.uniform(0, 60, 30_000), rng.integers(600, size=30_000)
    section = np.where(rng.random(30_000) < 0.8, users % 2, 1 - users % 2)
    items = days.astype(int) * 20 + rng.integers(10, size=30_000) * 2 + section
    model = fit(users, (days * 1e9).astype(int), items, 1_200)
    for user in range(10):
        rows = np.flatnonzero((users == user) & (days < 59))
        assert (top(model, items[rows[np.argsort(days[rows])]], 1_200, 10) >= 1_180).all()
    assert (top(model, [], 1_200, 10) >= 1_180).all()


@pytest.mark.parametrize("repeats", [True, False])
def test_it_learns_whether_people_open_things_again(repeats):
    rng = np.random.default_rng(0)
    different = np.array([rng.permutation(300)[:15] for _ in range(300)])
    items = different[:, rng.integers(3, size=15)] if repeats else different
    model = fit(
        np.arange(300).repeat(15),
        np.sort(rng.integers(10**9, size=(300, 15))).ravel(),
        items.ravel(),
        300,
    )
    seen = [top(model, history, 300, 1)[0] in history for history in items[:50]]
    assert np.mean(seen) == pytest.approx(float(repeats), abs=0.05)


def random_openings(n_users, length, n_items):
    rng, n = np.random.default_rng(0), n_users * length
    times = np.sort(rng.permutation(n).reshape(n_users, length)).ravel()
    items = (n_items * rng.random(n) ** 2).astype(int)
    return Openings.of(visits_of(np.arange(n_users).repeat(length), times, items))


def links_by_loop(histories, n_items, weights, back):
    counts = np.zeros((n_items, n_items))
    for history in histories:
        for place, item in enumerate(history):
            for weight, later in zip(weights, history[place + 1 :], strict=False):
                counts[item, later] += weight
                counts[later, item] += back * weight
    return counts / (counts.sum(axis=1, keepdims=True) + counting.LINK_PRIOR)


def test_counts_carried_from_cut_to_cut_equal_a_plain_loop(monkeypatch):
    monkeypatch.setattr(counting, "BLOCK_PAIRS", 500)
    openings, cuts = random_openings(8, 150, 90), [300, 900, 1_200]
    nearness = 1 / (1 + np.arange(40) / 10)
    counted = counting.count_statistics(openings, cuts, np.zeros((91, 0), "f"))
    for now, (appeal, statistics) in zip(cuts, counted, strict=True):
        past = openings.ticks < now
        histories = [openings.items[past & (openings.users == user)].tolist() for user in range(8)]
        moves = [[item for item, _ in groupby(history)] for history in histories]
        firsts = [list(dict.fromkeys(history)) for history in histories]
        for links, expected in (
            (statistics.follows, links_by_loop(moves, 90, 0.5 ** np.arange(4), 0.3)),
            (statistics.together, links_by_loop(firsts, 90, nearness / nearness.sum(), 1)),
        ):
            found = csr_array(
                (links.probabilities, links.items, links.offsets), (91, 90)
            ).toarray()[:90]
            np.testing.assert_allclose(found, expected, atol=1e-6)
        ages = now - openings.ticks[past & (openings.items == 3)]
        says = np.concatenate([np.arange(1, history.count(3) + 1) ** -1.5 for history in histories])
        expected = [
            says.sum() + 0.2,
            says @ 0.5 ** (ages / 9.6) + 0.2,
            ages.max() + 30,
            ages.min() + 30,
        ]
        np.testing.assert_allclose(np.exp(appeal[3, 6:10]), expected, rtol=1e-4)


def test_sampled_rivals_stand_for_every_other_item():
    openings = random_openings(300, 30, 400)
    [(appeal, statistics)] = counting.count_statistics(openings, [8_000], np.zeros((401, 0), "f"))
    choices = replay(openings, range(8_000, 9_000), appeal, statistics, np.random.default_rng(0))
    weights = np.concatenate([np.exp(batch.offsets[:, 1:]).sum(axis=1) for batch in choices])
    assert weights.mean() == pytest.approx(399, rel=0.02)
