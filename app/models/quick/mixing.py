"""Fits the quick model's weights by replaying the log's latest events.

The log is cut at a few moments. Statistics from before each cut predict events after it, so the
weights learn how fast this catalogue goes stale, and no event helps to predict itself.

    loss = Σ over events of −log softmax(weights · features)[the item opened]
           + PRIOR_PRECISION · |weights − PRIOR_WEIGHTS|² / 2
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from app.arrays import Floats, dot
from app.data.openings import Openings
from app.models.quick.features import N_TASTE_FEATURES, Statistics
from app.models.quick.replay import Choices, replay
from app.models.quick.statistics import N_APPEAL_FEATURES, count_statistics

CUTS = (0.85, 0.9, 0.95)  # shares of the log: late, since the weights must suit the present

# Where the weights start, and stay if the log is too short to move them: items are opened in
# proportion to their popularity, like content and links help, and repeats are left open.
PRIOR_APPEAL = np.pad([0.4, 0.4, 0.2], (0, N_APPEAL_FEATURES - 3))  # the slowest time scales
PRIOR_TASTE = np.pad([1.5, 0.5], (0, N_TASTE_FEATURES - 2))  # lasting and latest content
PRIOR_REPEATS, PRIOR_SEEN_LINKS = np.zeros(6), np.zeros(3)
PRIOR_LINKS = np.array([0.3, 0.1, 0.2, 0.1, 0.4, 0.1])  # each kind of link, at each of LIFT_SCALES
PRIOR_WEIGHTS = np.concatenate(
    [PRIOR_APPEAL, PRIOR_TASTE, PRIOR_REPEATS, PRIOR_LINKS, PRIOR_SEEN_LINKS]
)
PRIOR_PRECISION = 8.0  # a deviation of about a third, which some dozens of events outweigh

WARM_UP_STEP = 6  # a sample brings the weights most of the way, at a fraction of the cost
MOST_NEWTON_STEPS = 25  # it takes about five
QUADRATIC_WITHIN_NATS = 1.0  # this close to the minimum, one more step needs no check
SHORTEST_STEP = 1e-4
LATEST_EVENTS_COMPARED = 10_000  # a newcomer appeals no more than the typical one of these


@dataclass(frozen=True)
class Mix:
    statistics: Statistics  # of the whole log
    appeal: Floats
    newcomer_appeal: float
    taste_weights: Floats
    rule_weights: Floats


def fit_mix(openings: Openings, contents: Floats) -> Mix:
    """The items opened are numbered from 0, with no gaps."""
    rng, cuts = np.random.default_rng(0), [int(share * len(openings)) for share in (*CUTS, 1)]
    counts = count_statistics(openings, cuts, contents)
    choices: list[Choices] = []
    for start, stop in pairwise(cuts):
        appeal_features, statistics = next(counts)
        choices += replay(openings, range(start, stop), appeal_features, statistics, rng)
    weights = _minimise(choices, start=_minimise(choices[::WARM_UP_STEP], start=PRIOR_WEIGHTS))
    appeal_weights, taste_weights, rule_weights = np.split(
        weights.astype(np.float32), np.cumsum([N_APPEAL_FEATURES, N_TASTE_FEATURES])
    )

    appeal_features, statistics = next(counts)
    appeal = dot(appeal_features, appeal_weights)
    newcomer_appeal = appeal[-1]  # counted as if it had just been opened once
    if len(openings):
        typical = np.median(appeal[openings.items[-LATEST_EVENTS_COMPARED:]])
        newcomer_appeal = min(newcomer_appeal, typical)
        # The replay never weighs an item with no events, so the weights say nothing about one.
        appeal[-1] = appeal[:-1].min()
    return Mix(
        statistics=statistics,
        appeal=appeal,
        newcomer_appeal=float(newcomer_appeal),
        taste_weights=taste_weights,
        rule_weights=rule_weights,
    )


def _minimise(choices: list[Choices], start: Floats) -> Floats:
    """Newton's method, with steps halved until they help."""
    weights = start
    loss, gradient, hessian = _loss(choices, weights)
    for _ in range(MOST_NEWTON_STEPS):
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < QUADRATIC_WITHIN_NATS:
            return weights - step
        reached = _loss(choices, weights - step)
        while reached[0] > loss and np.abs(step).max() > SHORTEST_STEP:
            step /= 2
            reached = _loss(choices, weights - step)
        weights = weights - step
        loss, gradient, hessian = reached
    return weights


def _loss(choices: list[Choices], weights: Floats) -> tuple[float, Floats, Floats]:
    """With its gradient and Hessian: the mean and covariance of the features under the softmax."""
    away = weights - PRIOR_WEIGHTS
    loss = PRIOR_PRECISION * (away**2).sum() / 2
    gradient, hessian = PRIOR_PRECISION * away, PRIOR_PRECISION * np.eye(len(weights))
    for features, offsets in choices:
        flat = features.reshape(-1, len(weights))
        logits = (flat @ weights.astype(np.float32)).reshape(offsets.shape) + offsets
        top = logits.max(axis=1, keepdims=True)
        odds = np.exp(logits - top)
        sums = odds.sum(axis=1, keepdims=True)
        probabilities = odds / sums
        means = (probabilities[:, None] @ features)[:, 0]
        scaled = flat * np.sqrt(probabilities).reshape(-1, 1)
        loss += (top + np.log(sums)).sum(dtype=np.float64)
        gradient += means.sum(axis=0)
        hessian += scaled.T @ scaled - means.T @ means
    return loss, gradient, hessian
