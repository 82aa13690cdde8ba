import numpy as np
import pytest
from scipy.special import logsumexp

from app.arrays import offsets_of
from app.nextitem.mixing import fit_quick
from app.nextitem.openings import Openings
from app.sessions.visits import Visits


def fit(users, times, items, n_items):
    order, n = np.lexsort((times, users)), len(users)
    keys, counts = np.unique_counts(users)
    by_visit = times[order], times[order], np.ones(n, bool), np.arange(n + 1)
    visits = Visits(keys, offsets_of(counts), *by_visit, items[order], times[order], np.ones(n))
    return fit_quick(Openings.of(visits), np.zeros((n_items, 0), "f"), np.zeros(0, int))


def top(model, history, n_items, count):
    chances = model.log_chances(np.array(history, int), n_items)
    assert logsumexp(chances) == pytest.approx(0, abs=1e-4)
    return np.argsort(-chances)[:count]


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
        own = np.flatnonzero((users == user) & (days < 59))
        assert (top(model, items[own[np.argsort(days[own])]], 1_200, 10) >= 1_180).all()
    assert (top(model, [], 1_200, 10) >= 1_180).all()


@pytest.mark.parametrize("repeats", [True, False])
def test_it_learns_whether_people_open_things_again(repeats):
    rng = np.random.default_rng(0)
    own = np.array([rng.permutation(300)[:15] for _ in range(300)])
    items = own[:, rng.integers(3, size=15)] if repeats else own
    model = fit(
        np.arange(300).repeat(15),
        np.sort(rng.integers(10**9, size=(300, 15))).ravel(),
        items.ravel(),
        300,
    )
    seen = [top(model, history, 300, 1)[0] in history for history in items[:50]]
    assert np.mean(seen) == pytest.approx(float(repeats), abs=0.05)
