"""Base rates, decays and levels without content, each user drawn towards the population."""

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
LEVEL_RANGE = (1e-4, 0.95)
REACH = 15.0  # how far a rate's logarithm may stray from the population's
FIRST_SPREADS = np.array([1.0, 1.0, 1.0, 0.5, 0.5])
# The first guess counts as this many users, so that a handful of real ones cannot pin the prior.
GUESSED_USERS = 2.0
# A log shows its own time scale from about this many returns; until then a visit a day is assumed.
TELLING_RETURNS = 10
ROUNDS, INNER_ROUNDS, STEP = 20, 3, 0.8


def _without_content(histories: Histories) -> Histories:
    return replace(histories, contents=histories.contents[:, :0])


def _bounds(prior: Prior) -> tuple[Floats, Floats]:
    lower, upper = prior.mean - REACH, prior.mean + REACH
    lower[LEVELS], upper[LEVELS] = np.log(LEVEL_RANGE)
    return lower, upper


def _impulse_first(rows: Floats) -> Floats:
    """Impulse is whichever component fades faster."""
    return np.where(rows[:, 1:2] < rows[:, 2:3], rows[:, [0, 2, 1, 4, 3]], rows)


def _peaks(histories: Histories, prior: Prior, device: torch.device) -> Floats:
    start = np.tile(prior.mean, (len(histories), 1))
    typical_wait = np.exp(-prior.mean[BASE_RATE])
    start[:, BASE_RATE] = np.log(histories.counts / (2 * histories.spans + typical_wait))
    lower, upper = (np.broadcast_to(bound, start.shape) for bound in _bounds(prior))
    return _impulse_first(maximise(histories, Problem(start, lower, upper, prior=prior), device))


def fit_timing(histories: Histories, prior: Prior, device: torch.device) -> ReturnModels:
    return from_rows(_peaks(_without_content(histories), prior, device))


def _returns(histories: Histories) -> float:
    return (len(histories.times) - len(histories) + 1) / TELLING_RETURNS


def first_guess(histories: Histories) -> Prior:
    """In the log's own time scale, as far as it has shown one."""
    mean = daily = np.log([0.5, 4, 0.5, 0.25, 0.25])
    returners = np.flatnonzero((histories.counts > 1) & (histories.spans > 0))
    if len(returners):
        mean = np.median(paper_problem(_without_content(histories.take(returners))).start, axis=0)
        mean[DECAYS] += np.log([1.5, 0.7])
        mean += (daily - mean) / (1 + _returns(histories) ** 2)
    return Prior(mean, np.diag(FIRST_SPREADS**2))


def learn_timing(histories: Histories, device: torch.device) -> Prior:
    """Variational expectation-maximisation, with a normal posterior for each user.

    A short history's posterior is skewed, and a prior learned from the peaks would have decays a
    third too fast. So each user's slope is averaged over two points on either side of their centre.
    """
    guess = prior = first_guess(histories)
    if len(histories) == 0:
        return prior
    # In order of first visit, so that the result does not depend on the order of delivery.
    order = np.lexsort((histories.counts, histories.times[histories.offsets[:-1]]))
    histories = _without_content(histories).take(order)
    tiles, centres = tile(histories, device), _peaks(histories, prior, device)
    directions = np.random.default_rng(0).choice([-1.0, 1.0], (*centres.shape, 1))
    guess_weight = 0.2 + 1 / _returns(histories) ** 2  # in users
    curvatures, sides = None, np.zeros_like(centres)
    for _ in range(ROUNDS):
        points = (torch.as_tensor(centres + sign * sides, device=device) for sign in (1, -1))
        results = [evaluate(tiles, point) for point in points]
        slopes = np.mean([result.gradient.cpu().numpy() for result in results], axis=0)
        # Outer products miss the curvature that comes from returns that did not happen.
        measured = np.mean([result.information.cpu().numpy() for result in results], axis=0)
        measured += np.eye(5) * (-slopes).clip(min=0)[:, None]
        curvatures = measured if curvatures is None else (curvatures + measured) / 2

        for _ in range(INNER_ROUNDS):
            precision = np.linalg.inv(prior.covariance)
            doubts = np.linalg.inv(curvatures + precision)
            steps = (doubts @ (slopes - (centres - prior.mean) @ precision)[:, :, None])[:, :, 0]
            steps /= np.maximum(np.abs(steps).max(axis=1, keepdims=True), 1)
            prior = _describe(centres + STEP * steps, doubts, guess, guess_weight)
        centres = _impulse_first((centres + STEP * steps).clip(*_bounds(prior)))
        sides = (np.linalg.cholesky(doubts) @ directions)[:, :, 0]
    return prior


def _describe(centres: Floats, doubts: Floats, guess: Prior, guess_weight: float) -> Prior:
    mean = (centres.sum(axis=0) + guess_weight * guess.mean) / (len(centres) + guess_weight)
    scatter = (centres - mean).T @ (centres - mean) + doubts.sum(axis=0)
    return Prior(
        mean, (scatter + GUESSED_USERS * guess.covariance) / (len(centres) + GUESSED_USERS)
    )
