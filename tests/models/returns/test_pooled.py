import numpy as np
import pytest

from app.arrays import owners_of
from app.models.returns.evidence import (
    individual_effects_p_value,
    outer_sums,
    shared_effect_p_value,
)
from app.models.returns.histories import Histories, ReturnModels
from app.models.returns.rates import rates_of, responses
from app.models.returns.timing import fit_timing, learn_timing
from app.simulation.play import days_for, play
from app.simulation.worlds import make_world
from benchmarks.simulated import TRAPS, estimate, simulate
from tests.conftest import CPU
from tests.models.returns.test_likelihood import each_user, quadratic_formula, random_case, rate_at


def test_rates_and_responses_equal_the_formula_and_its_slopes():
    histories, models = random_case([30, 1, 12], seed=5, tie_share=0.2)
    strengths = models.strengths(owners_of(histories.offsets), histories.contents)
    rates = rates_of(histories, models.base_rates, models.decays, strengths, CPU)
    expected_rates, slopes = [], []
    for (one, model), start in zip(each_user(histories, models), histories.offsets, strict=False):
        expected_rates += [rate_at(time, one, model) for time in one.times]
        # The same process, with each visit's two strengths as its content.
        plain = ReturnModels(model.base_rates, model.decays, np.zeros((1, 2)), 4 * np.eye(2)[None])
        theirs = strengths[start : start + len(one.times)]
        for step in 1e-6 * np.eye(theirs.size).reshape(-1, *theirs.shape):
            up, down = (
                Histories(one.offsets, one.times, theirs + s, one.horizons) for s in (step, -step)
            )
            slopes.append((quadratic_formula(up, plain) - quadratic_formula(down, plain)) / 2e-6)
    np.testing.assert_allclose(rates.rates, expected_rates, rtol=1e-5)
    np.testing.assert_allclose(responses(histories, models, rates, CPU).ravel(), slopes, atol=1e-4)


def test_outer_sums_equal_a_loop():
    values, offsets = np.random.default_rng(0).normal(size=(60, 3)), np.array([0, 0, 40, 41, 60])
    expected = [part.T @ part for part in np.split(values, offsets[1:-1])]
    np.testing.assert_allclose(outer_sums(values, offsets), expected, atol=1e-4)


def test_the_tests_for_effects_hold_their_level_and_find_effects():
    rng, users = np.random.default_rng(0), np.arange(0, 201, 4)
    noise = rng.standard_t(3, (400, 200, 5)) * rng.lognormal(0, 0.5, (400, 200, 1))
    assert 0.02 < np.mean([shared_effect_p_value(one) < 0.05 for one in noise]) < 0.07
    assert np.mean([individual_effects_p_value(one, users) < 0.05 for one in noise]) < 0.07
    assert shared_effect_p_value(noise[0] + 0.5) < 1e-4
    assert (
        individual_effects_p_value(noise[0] + rng.normal(0, 2, (50, 5)).repeat(4, 0), users) < 1e-4
    )


def test_the_population_of_rates_is_recovered_and_helps_short_histories():
    rng = np.random.default_rng(0)
    world = make_world("null", 1_500, 50, rng)
    histories = play(world, days_for(world, 40), rng).histories()
    prior = learn_timing(histories, CPU)
    np.testing.assert_allclose(np.exp(prior.mean), [0.3, 4, 1, 0.32, 0.32], rtol=0.25)
    assert np.diag(prior.covariance)[:3] ** 0.5 == pytest.approx(0.25, abs=0.1)
    fitted = fit_timing(histories, prior, CPU)
    assert np.log(fitted.base_rates / world.models.base_rates).std() < 0.22


@pytest.mark.parametrize(
    ("world", "users", "visits", "gain"), [("bait", 1_500, 60, 0.04), ("opposed", 1_500, 100, 0.15)]
)
def test_return_times_beat_taste(world, users, visits, gain):
    result = estimate(*simulate(world, users, visits, seed=0))
    assert result.claimed
    assert result.score > result.taste_score + gain
    assert 1 / 1.5 < result.stated_error / result.true_error < 1.5


@pytest.mark.parametrize("world", ["null", "drift", *TRAPS])
def test_no_evidence_means_no_claim(world):
    result = estimate(*simulate(world, 600, 100, seed=0))
    assert not result.claimed
    assert result.score == pytest.approx(result.taste_score, abs=1e-4)


def test_a_long_history_outgrows_the_prior():
    case = simulate("paper", 1, 64_000, seed=0)
    pooled, paper = estimate(*case), estimate(*case, pooled=False)
    assert pooled.score > paper.score - 0.01


@pytest.mark.parametrize("visits", [100, 8_000])
def test_the_paper_estimator_knows_its_error(visits):
    result = estimate(*simulate("paper", 20, visits, seed=0), pooled=False)
    assert 1 / 1.5 < result.stated_error / result.true_error < 1.5
