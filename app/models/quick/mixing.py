"""Fits the quick model's weights by replaying the log's latest events.

The log is cut at a few moments. Statistics from before each cut predict events after it, so the
weights learn how fast this catalogue goes stale, and no event helps to predict itself.
"""

from itertools import pairwise

import numpy as np

from app.arrays import Floats, Ints, dot
from app.data.openings import Openings
from app.models.quick.model import QuickModel
from app.models.quick.replay import Choices, replay
from app.models.quick.statistics import count_statistics

CUTS = (0.85, 0.9, 0.95)  # shares of the log
# Where the weights start, and stay if the log is too short to move them.
USUAL_APPEAL = [0.4, 0.4, 0.2] + [0] * 13
USUAL_INTEREST = [1.5, 0.5] + [0] * 6
USUAL_RULES = [0, 0, 0, 0, 0, 0, 0.3, 0.1, 0.2, 0.1, 0.4, 0.1, 0, 0, 0]
USUAL = np.array(USUAL_APPEAL + USUAL_INTEREST + USUAL_RULES)
PULL_TO_USUAL = 8.0


def fit_quick(openings: Openings, contents: Floats, is_fresh: Ints) -> QuickModel:
    """`is_fresh` picks the items that have no events only because they have just come."""
    rng, cuts = np.random.default_rng(0), [int(share * len(openings)) for share in (*CUTS, 1)]
    counts = count_statistics(openings, cuts, contents)
    choices = [
        own for span in pairwise(cuts) for own in replay(openings, *span, *next(counts), rng)
    ]
    # A sample brings the weights most of the way, at a fraction of the cost.
    weights = _fit_choices(choices, _fit_choices(choices[::6], USUAL)).astype(np.float32)
    by_appeal, by_interest, by_trait, by_rule = np.split(
        weights, np.cumsum([len(USUAL_APPEAL), 2, 6])
    )

    counted, statistics = next(counts)
    appeal = dot(counted, by_appeal)
    # The replay never weighs an item with no events, so the weights say nothing about one.
    opened = np.bincount(openings.items, minlength=len(appeal)) > 0
    if opened.any():
        newcomer = min(appeal[-1], np.median(appeal[openings.items[-10_000:]]))
        appeal[~opened] = appeal[opened].min()
        appeal[-1] = appeal[is_fresh] = newcomer
    return QuickModel(
        statistics, appeal[:-1], float(appeal[-1]), by_interest, by_trait.reshape(3, 2), by_rule
    )


def _fit_choices(choices: list[Choices], weights: Floats) -> Floats:
    """Newton's method on the softmax loss of choosing the first of each row's candidates."""
    loss, gradient, curvature = _loss(choices, weights)
    for _ in range(25):
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < 1:  # this close, the loss is as good as quadratic
            return weights - step
        while (reached := _loss(choices, weights - step))[0] > loss and np.abs(step).max() > 1e-4:
            step /= 2
        weights, (loss, gradient, curvature) = weights - step, reached
    return weights


def _loss(choices: list[Choices], weights: Floats) -> tuple[float, Floats, Floats]:
    """With its gradient and curvature."""
    loss = PULL_TO_USUAL * ((weights - USUAL) ** 2).sum() / 2
    gradient, curvature = PULL_TO_USUAL * (weights - USUAL), PULL_TO_USUAL * np.eye(len(USUAL))
    for features, offsets in choices:
        flat = features.reshape(-1, len(USUAL))
        logits = (flat @ weights.astype(np.float32)).reshape(offsets.shape) + offsets
        top = logits.max(axis=1, keepdims=True)
        odds = np.exp(logits - top)
        sums = odds.sum(axis=1, keepdims=True)
        chances = odds / sums
        means = (chances[:, None] @ features)[:, 0]
        scaled = flat * np.sqrt(chances).reshape(-1, 1)
        loss += (top + np.log(sums)).sum(dtype=np.float64)
        gradient += means.sum(axis=0)
        curvature += scaled.T @ scaled - means.T @ means
    return loss, gradient, curvature
