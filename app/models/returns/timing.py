"""Base rates, decays and levels without content, each user drawn towards the population.

A user's row is the logarithms of [base rate, impulse decay, utility decay, impulse level, utility
level], and the population of rows is normal.
"""

from dataclasses import replace

import numpy as np
import torch

from app.arrays import Floats
from app.models.returns.histories import Histories, Prior, ReturnModels
from app.models.returns.likelihood import BASE_RATE, DECAYS, evaluate, from_rows
from app.models.returns.paper import paper_problem
from app.models.returns.solver import Problem, maximise
from app.models.returns.tiles import tile

LEVELS = slice(3, 5)
COMPONENTS_SWAPPED = [0, 2, 1, 4, 3]
LEVEL_RANGE = (1e-4, 0.95)  # at 1, each visit causes another and the process never settles
LOG_RATE_REACH = 15.0  # how far a rate may stray from the population's: from seconds to months

# The first guess: a visit a day, half of them unprompted, with the paper's levels.
DAILY_ROW = np.log([0.5, 4, 0.5, 0.25, 0.25])
FIRST_DEVIATIONS = np.array([1.0, 1.0, 1.0, 0.5, 0.5])  # rates vary far more than levels can
DECAYS_APART = np.log([1.5, 0.7])  # two components that start alike are slow to part
# A log shows its own time scale from about this many returns; until then DAILY_ROW counts for more.
TELLING_RETURNS = 10
# The first guess counts as this many users, so that a handful of real ones cannot pin the prior.
GUESS_USERS_IN_COVARIANCE, LEAST_GUESS_USERS_IN_MEAN = 2.0, 0.2

# Each round costs two passes over the visits, so the prior takes several cheap steps within it.
ROUNDS, PRIOR_STEPS_A_ROUND = 20, 3
STEP_SIZE = 0.8  # short of Newton's step, since the curvature is only estimated


def _without_content(histories: Histories) -> Histories:
    return replace(histories, contents=histories.contents[:, :0])


def _bounds(prior: Prior) -> tuple[Floats, Floats]:
    lower, upper = prior.mean - LOG_RATE_REACH, prior.mean + LOG_RATE_REACH
    lower[LEVELS], upper[LEVELS] = np.log(LEVEL_RANGE)
    return lower, upper


def _impulse_first(rows: Floats) -> Floats:
    """Impulse is whichever component fades faster."""
    impulse_decays, utility_decays = rows[:, DECAYS].T
    return np.where((impulse_decays < utility_decays)[:, None], rows[:, COMPONENTS_SWAPPED], rows)


def _posterior_modes(histories: Histories, prior: Prior, device: torch.device) -> Floats:
    start = np.tile(prior.mean, (len(histories), 1))
    typical_wait = np.exp(-prior.mean[BASE_RATE])
    # About half of the visits are unprompted.
    start[:, BASE_RATE] = np.log(histories.counts / (2 * histories.spans + typical_wait))
    lower, upper = (np.broadcast_to(bound, start.shape) for bound in _bounds(prior))
    return _impulse_first(maximise(histories, Problem(start, lower, upper, prior=prior), device))


def fit_timing(histories: Histories, prior: Prior, device: torch.device) -> ReturnModels:
    return from_rows(_posterior_modes(_without_content(histories), prior, device))


def _time_scale_evidence(histories: Histories) -> float:
    """The weight of the log's own time scale, against DAILY_ROW's 1."""
    n_returns = len(histories.times) - len(histories)
    return ((n_returns + 1) / TELLING_RETURNS) ** 2


def first_guess(histories: Histories) -> Prior:
    """In the log's own time scale, as far as it has shown one."""
    mean = DAILY_ROW
    returners = np.flatnonzero((histories.counts > 1) & (histories.spans > 0))
    if len(returners):
        mean = np.median(paper_problem(_without_content(histories.take(returners))).start, axis=0)
        mean[DECAYS] += DECAYS_APART
        mean += (DAILY_ROW - mean) / (1 + _time_scale_evidence(histories))
    return Prior(mean, np.diag(FIRST_DEVIATIONS**2))


def learn_timing(histories: Histories, device: torch.device) -> Prior:
    """Variational expectation-maximisation, with a normal posterior for each user.

    covariance = (curvature + prior precision)⁻¹
    centre += covariance · (slope − prior precision · (centre − prior mean))

    A short history's posterior is skewed, and a prior learned from the modes would have decays a
    third too fast. So each user's slope is averaged over two points on either side of their centre.
    """
    guess = prior = first_guess(histories)
    if len(histories) == 0:
        return prior
    # In order of first visit, so that the result does not depend on the order of delivery.
    order = np.lexsort((histories.counts, histories.times[histories.offsets[:-1]]))
    histories = _without_content(histories).take(order)
    tiles, centres = tile(histories, device), _posterior_modes(histories, prior, device)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (*centres.shape, 1))
    guess_users = LEAST_GUESS_USERS_IN_MEAN + 1 / _time_scale_evidence(histories)
    curvatures, sides = None, np.zeros_like(centres)
    for _ in range(ROUNDS):
        points = (torch.as_tensor(centres + sign * sides, device=device) for sign in (1, -1))
        results = [evaluate(tiles, point) for point in points]
        slopes = np.mean([result.gradient.cpu().numpy() for result in results], axis=0)
        # Outer products miss the curvature that comes from returns that did not happen.
        measured = np.mean([result.information.cpu().numpy() for result in results], axis=0)
        measured += np.eye(len(DAILY_ROW)) * (-slopes).clip(min=0)[:, None]
        curvatures = measured if curvatures is None else (curvatures + measured) / 2

        for _ in range(PRIOR_STEPS_A_ROUND):
            precision = np.linalg.inv(prior.covariance)
            covariances = np.linalg.inv(curvatures + precision)
            gradients = slopes - (centres - prior.mean) @ precision
            steps = (covariances @ gradients[:, :, None])[:, :, 0]
            steps /= np.maximum(np.abs(steps).max(axis=1, keepdims=True), 1)
            prior = _population_of(centres + STEP_SIZE * steps, covariances, guess, guess_users)
        centres = _impulse_first((centres + STEP_SIZE * steps).clip(*_bounds(prior)))
        sides = (np.linalg.cholesky(covariances) @ signs)[:, :, 0]
    return prior


def _population_of(centres: Floats, covariances: Floats, guess: Prior, guess_users: float) -> Prior:
    """The moments of the users' posteriors taken together, with the guess as a few more users."""
    mean = (centres.sum(axis=0) + guess_users * guess.mean) / (len(centres) + guess_users)
    scatter = (centres - mean).T @ (centres - mean) + covariances.sum(axis=0)
    scatter += GUESS_USERS_IN_COVARIANCE * guess.covariance
    return Prior(mean, scatter / (len(centres) + GUESS_USERS_IN_COVARIANCE))
