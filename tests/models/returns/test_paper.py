from dataclasses import replace

import numpy as np
import pytest
import torch

from app.models.returns.histories import Histories
from app.models.returns.likelihood import log_likelihood, to_rows
from app.models.returns.paper import fit_paper
from app.simulation.play import days_for, play
from app.simulation.worlds import make_world
from benchmarks.convergence import polished_log_likelihood
from tests.conftest import CPU


def simulate(n_users, visits, seed=0):
    rng = np.random.default_rng(seed)
    world = make_world("paper", n_users, 300, rng)
    return world, play(world, days_for(world, visits), rng).histories()


def test_a_long_history_gives_back_the_truth():
    world, histories = simulate(1, 400_000)
    fitted = fit_paper(histories, CPU)
    assert np.linalg.norm(fitted.vectors - world.tastes, axis=2).max() < 0.25
    np.testing.assert_allclose(fitted.base_rates, 0.3, rtol=0.02)
    np.testing.assert_allclose(fitted.decays[0], [4, 1], rtol=0.06)


@pytest.mark.parametrize("visits", [200, 3_000])
def test_a_general_optimiser_finds_little_more(visits):
    _, histories = simulate(2, visits)
    fitted = fit_paper(histories, CPU)
    gains = polished_log_likelihood(histories, fitted) - log_likelihood(histories, fitted)
    assert gains.sum() / len(histories.times) < 0.001
    assert np.linalg.norm(fitted.vectors, axis=2).max() <= 1 + 1e-9
    assert (fitted.decays[:, 0] > fitted.decays[:, 1]).all()


@pytest.mark.parametrize("stretch", [1 / 1440, 1 / 86_400, 90])
def test_the_time_scale_changes_only_the_rates(stretch):
    _, histories = simulate(3, 1_000)
    stretched = replace(
        histories,
        times=20_000 + histories.times * stretch,
        horizons=20_000 + histories.horizons * stretch,
    )
    plain, other = fit_paper(histories, CPU), fit_paper(stretched, CPU)
    np.testing.assert_allclose(other.vectors, plain.vectors, atol=0.01)
    np.testing.assert_allclose(other.decays * stretch, plain.decays, rtol=0.01)
    np.testing.assert_allclose(other.base_rates * stretch, plain.base_rates, rtol=0.01)


def test_a_users_fit_does_not_depend_on_the_batch():
    _, histories = simulate(20, 300)
    together, alone = fit_paper(histories, CPU), fit_paper(histories.take(np.array([7])), CPU)
    np.testing.assert_allclose(to_rows(alone)[0], to_rows(together)[7], atol=0.01)


@pytest.mark.parametrize("seconds", [[0], [5, 5, 5], [0, 60, 60, 60, 3600], [0, 1e-6, 2e-6, 1e9]])
@pytest.mark.parametrize("wait_after", [0, 400])
def test_degenerate_histories_give_finite_fits(seconds, wait_after):
    times = np.array(seconds) / 86_400
    contents = np.eye(5)[: len(times)]
    histories = Histories(np.array([0, len(times)]), times, contents, times[-1:] + wait_after)
    fitted = fit_paper(histories, CPU)
    assert np.isfinite(to_rows(fitted)).all()
    assert fitted.decays[0, 0] > fitted.decays[0, 1]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_reaches_the_same_likelihood():
    _, histories = simulate(50, 500)
    on_cpu, on_gpu = (fit_paper(histories, device) for device in (CPU, torch.device("cuda")))
    np.testing.assert_allclose(
        log_likelihood(histories, on_gpu), log_likelihood(histories, on_cpu), atol=0.1
    )
