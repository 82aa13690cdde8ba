from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from app.arrays import offsets_of, unit
from app.models.returns.histories import Histories, ReturnModels
from app.models.returns.likelihood import evaluate, from_rows, log_likelihood, to_rows
from app.models.returns.tiles import tile
from tests.conftest import CPU


def random_case(counts, seed, tie_share=0.0, slow=1.0):
    rng, n_users = np.random.default_rng(seed), len(counts)
    waits = [rng.exponential(0.7, n) * (rng.random(n) >= tie_share) for n in counts]
    times = [20_000 + of_user.cumsum() for of_user in waits]
    horizons = np.array([of_user[-1] for of_user in times]) + rng.choice([0, 0.3, 9], n_users)
    contents = unit(rng.normal(size=(sum(counts), 3)))
    histories = Histories(offsets_of(np.array(counts)), np.concatenate(times), contents, horizons)
    models = ReturnModels(
        rng.uniform(0.1, 1, n_users),
        rng.uniform([2, 0.3], [8, 1.5], (n_users, 2)) * slow,
        rng.uniform(0.25, 0.4, (n_users, 2)),
        unit(rng.normal(size=(n_users, 2, 3))),
    )
    return histories, models


def rate_at(moment, one, model):
    """Equation 1 of the paper."""
    earlier = one.times < moment
    strengths = model.levels[0] + one.contents[earlier] @ model.vectors[0].T / 4
    ages = moment - one.times[earlier, None]
    return model.base_rates[0] + (strengths * model.decays * np.exp(-model.decays * ages)).sum()


def log_rates(one, model):
    return sum(np.log(rate_at(time, one, model)) for time in one.times if time > one.times[0])


def quadratic_formula(one, model):
    strengths = model.levels[0] + one.contents @ model.vectors[0].T / 4
    spent = 1 - np.exp(-model.decays * (one.horizons[0] - one.times[:, None]))
    return log_rates(one, model) - model.base_rates[0] * one.spans[0] - (strengths * spent).sum()


def each_user(histories, models):
    return [(histories.take(u), models.take(u)) for u in np.arange(len(histories))[:, None]]


@given(
    counts=st.lists(st.integers(1, 150), min_size=1, max_size=5),
    seed=st.integers(0, 999),
    tie_share=st.sampled_from([0, 0.3]),
    slow=st.sampled_from([0.01, 1, 100]),
)
def test_the_recursion_equals_the_quadratic_formula(counts, seed, tie_share, slow):
    histories, models = random_case(counts, seed, tie_share, slow)
    expected = [quadratic_formula(*user) for user in each_user(histories, models)]
    np.testing.assert_allclose(log_likelihood(histories, models), expected, rtol=1e-5, atol=1e-4)


def test_expected_visits_equal_a_numerical_integral_of_the_rate():
    histories, models = random_case([40, 9], seed=1)
    for one, model in each_user(histories, models):
        pieces = pairwise([*one.times, one.horizons[0]])
        integral = sum(quad(rate_at, start, end, args=(one, model))[0] for start, end in pieces)
        expected = log_rates(one, model) - integral
        assert log_likelihood(one, model)[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("slow", [0.02, 1])
def test_derivatives_equal_finite_differences(slow):
    one, model = random_case([70], seed=2, tie_share=0.2, slow=slow)
    rows = to_rows(model)
    returns = one.times[one.times > one.times[0]]

    def slopes(function):
        steps = 1e-6 * np.eye(rows.shape[1])
        ups, downs = ([function(from_rows(rows + s)) for s in sign * steps] for sign in (1, -1))
        return (np.array(ups) - np.array(downs)) / 2e-6

    result = evaluate(tile(one, CPU), torch.as_tensor(rows))
    gradient = slopes(lambda moved: quadratic_formula(one, moved))
    by_visit = slopes(lambda moved: np.log([rate_at(time, one, moved) for time in returns]))
    np.testing.assert_allclose(result.gradient[0], gradient, atol=2e-4)
    np.testing.assert_allclose(result.information[0], by_visit @ by_visit.T, atol=2e-4)


def test_sampling_a_long_history_keeps_the_gradient_and_nearly_the_information():
    histories, models = random_case([20_000, 30_000], seed=3, tie_share=0.2)
    tiles, rows = tile(histories, CPU), torch.as_tensor(to_rows(models))
    exact, sampled = evaluate(tiles, rows), evaluate(tiles, rows, slots_per_parameter=100)
    np.testing.assert_allclose(sampled.gradient, exact.gradient, atol=0.01)
    ratios = torch.linalg.eigvals(torch.linalg.solve(exact.information, sampled.information)).real
    assert 0.01 < (ratios - 1).abs().max() < 0.4
