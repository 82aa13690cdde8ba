"""Fits the weights of a choice among items (a conditional logit), by Newton's method.

logit(item) = context · weights · features(item)
loss = Σ over choices of −log softmax(logits)[the chosen] + precision · |weights − prior|² / 2
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from app.arrays import Floats

MOST_NEWTON_STEPS = 25  # it takes about five
QUADRATIC_WITHIN_NATS = 1.0  # this close to the minimum, one more step needs no check
SHORTEST_STEP = 1e-4
WARM_UP_STEP = 6  # a sample brings the weights most of the way, at a fraction of the cost


class Choices(NamedTuple):
    """A batch of them, each among a sample of items."""

    features: Floats  # (choices, items, features)
    chosen: Floats  # (choices, features) those of what was chosen
    offsets: Floats  # (choices, items) to the logits, which undo the sampling
    contexts: Floats  # (choices, context features)


@dataclass(frozen=True)
class Prior:
    """Where the weights start, and stay if the log is too short to move them."""

    weights: Floats  # (context features, features)
    precision: Floats | float  # for all of them, or for each


def fit_weights(choices: Sequence[Choices], prior: Prior, start: Floats | None = None) -> Floats:
    choices = [batch for batch in choices if len(batch.contexts)]
    if start is None:
        start = _minimise(choices[::WARM_UP_STEP], prior, prior.weights)
    return _minimise(choices, prior, start).astype(np.float32)


def _minimise(choices: Sequence[Choices], prior: Prior, weights: Floats) -> Floats:
    """Steps are halved until they help."""
    loss, gradient, hessian = _loss(choices, prior, weights)
    for _ in range(MOST_NEWTON_STEPS):
        step = np.linalg.solve(hessian, gradient).reshape(weights.shape)
        if gradient @ step.ravel() < QUADRATIC_WITHIN_NATS:
            return weights - step
        reached = _loss(choices, prior, weights - step)
        while reached[0] > loss and np.abs(step).max() > SHORTEST_STEP:
            step /= 2
            reached = _loss(choices, prior, weights - step)
        weights = weights - step
        loss, gradient, hessian = reached
    return weights


def _loss(
    choices: Sequence[Choices], prior: Prior, weights: Floats
) -> tuple[float, Floats, Floats]:
    """With its gradient and Hessian: the mean and covariance of the features under the softmax."""
    away, (n_contexts, n_features) = weights - prior.weights, weights.shape
    loss, gradient = (prior.precision * away**2).sum() / 2, prior.precision * away
    blocks = np.zeros((n_contexts**2, n_features**2))
    for features, chosen, offsets, contexts in choices:
        own_weights = (contexts @ weights).astype(np.float32)
        logits = (features @ own_weights[:, :, None])[:, :, 0] + offsets
        logits -= np.vecdot(chosen, own_weights)[:, None]
        top = logits.max(axis=1, keepdims=True)
        odds = np.exp(logits - top)
        sums = odds.sum(axis=1, keepdims=True)
        probabilities = odds / sums
        means = probabilities[:, None] @ features
        scaled = (features - means) * np.sqrt(probabilities)[:, :, None]
        covariances = (scaled.mT @ scaled).reshape(len(features), -1)
        loss += (top + np.log(sums)).sum(dtype=np.float64)
        gradient += contexts.T @ (means[:, 0] - chosen)
        blocks += (contexts[:, :, None] * contexts[:, None]).reshape(
            len(contexts), -1
        ).T @ covariances
    hessian = blocks.reshape(n_contexts, n_contexts, n_features, n_features).transpose(0, 2, 1, 3)
    hessian = hessian.reshape(weights.size, -1) + np.diag(
        (prior.precision * np.ones_like(weights)).ravel()
    )
    return loss, gradient.ravel(), hessian
