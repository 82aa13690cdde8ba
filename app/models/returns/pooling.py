"""Learns the population's effects from all users' evidence, by empirical Bayes."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import softmax

from app.arrays import Floats, owners_of, sum_runs
from app.models.returns.evidence import (
    ROTATION,
    Evidence,
    Folds,
    chance_of_own_effects,
    chance_of_shared_effect,
    outer_sums,
)
from app.models.returns.population import Effects, Population

CLAIM_BELOW = 0.005
# In a huge log the least misfit is significant, so a shared effect must also be this large.
LEAST_SIZE = 0.03
GAIN_DOUBT, LEAST_GAIN, CLEAR_RATIO = 0.6, 0.2, 2.0
# Squared lengths that an effect may have, and how likely each is beforehand.
SIZES = np.array([0, 0.03, 0.1, 0.3, 1, 3, 10])
SIZE_ODDS = np.array([20, 1, 1, 1, 1, 0.3, 0.1])
SPREADS = np.geomspace(0.003, 10, 12)
USUAL_SPREAD = 0.5  # squared length of a user's own departure


@dataclass(frozen=True)
class _Regression:
    """The normal equations for the effects, with total and split one after the other."""

    fold_scores: Floats  # (folds, 2, effects)
    information: Floats  # (2 * effects, 2 * effects)
    reach: Floats  # (effects, effects) effects · reach · effects is a vector's mean squared length


def learn_population(folds: Folds, lengths: Floats) -> Population:  # lengths: as in Effects
    n_directions = folds.contents.shape[1]
    by_fold, by_user, users = folds.by_fold(), folds.by_user(), owners_of(folds.user_offsets)
    expected = by_fold.timing[:, 0, 0] @ np.trace(by_fold.content, axis1=1, axis2=2)
    if not expected > 0:
        return Population.unknown(n_directions)

    # However long a history is, it is one user's: its weight levels off.
    usual = _typical_variances(by_user)[:, None, None] * USUAL_SPREAD / n_directions
    weights = np.linalg.inv(np.eye(2) + by_user.timing * usual)[users]
    designs, weighted = _designs(folds, lengths), weights @ by_fold.scores
    fold_scores = weighted @ designs
    chances = [
        chance_of_shared_effect(fold_scores[:, 0, :1]),
        chance_of_shared_effect(fold_scores[:, 0]),
        chance_of_shared_effect(fold_scores.reshape(len(users), -1)),
        chance_of_own_effects(weighted[:, 0], folds.user_offsets),
    ]
    chance = min(len(chances) * min(chances), 1.0)

    dispersion = max(float((by_fold.scores[:, 0] ** 2).sum() / expected), 1.0)
    flat = designs.reshape(-1, designs.shape[2])
    timing, spanned = dispersion * weights @ by_fold.timing, by_fold.content @ designs
    information = np.block(
        [
            [flat.T @ (spanned * timing[:, a, b, None, None]).reshape(flat.shape) for b in (0, 1)]
            for a in (0, 1)
        ]
    )
    regression = _Regression(
        fold_scores, (information + information.T) / 2, flat.T @ flat / len(users)
    )
    effects, doubt = _average_over_sizes(regression)

    explained = dispersion * by_fold.timing @ (effects @ spanned.mT)
    sizes = np.einsum("ce,ef,cf->c", effects, regression.reach, effects)
    doubts = np.einsum("aebf,ef->ab", doubt, regression.reach)
    claimed = chance < CLAIM_BELOW and bool(
        sizes.sum() > LEAST_SIZE or len(chances) * chances[-1] < CLAIM_BELOW
    )
    # Few logs can measure the split's spread. If there are effects, it is taken as much of what
    # they leave unexplained of two vectors near unit length; if there are none, as small.
    split = min(doubts[0, 0] + sizes[0] + SPREADS[0], USUAL_SPREAD)
    if claimed:
        split = np.clip(0.65 * (1.8 - sizes.sum()), 0.35, 1)
    spreads = _spreads(folds, by_fold.scores - explained, by_user, dispersion, split)
    spread = ROTATION @ (np.diag(spreads) + doubts) @ ROTATION / n_directions
    values = _with_least_gain(
        ROTATION @ effects, regression.reach, ROTATION[1] @ doubts @ ROTATION[1]
    )
    to_mean = np.kron(ROTATION, designs.mean(axis=0))
    mean_doubt = to_mean @ doubt.reshape(effects.size, -1) @ to_mean.T
    means = folds.contents.mean(axis=0), (to_mean @ effects.ravel()).reshape(2, -1), mean_doubt
    return Population(
        Effects(values), spread, *means, sizes[1] / doubts[1, 1], dispersion, chance, claimed
    )


def _typical_variances(evidence: Evidence) -> Floats:
    """For each run, the content's variance along the directions in which it does vary."""
    traces = np.trace(evidence.content, axis1=1, axis2=2)
    return (evidence.content**2).sum(axis=(1, 2)) / np.maximum(traces, 1e-30)


def _designs(folds: Folds, lengths: Floats) -> Floats:  # (folds, directions, effects)
    """How the effects add up to each fold's vector, going by the user's other folds."""
    users, sizes = owners_of(folds.user_offsets), np.diff(folds.offsets)
    counts = np.diff(folds.user_visit_offsets)[users]
    scale = counts / np.maximum((counts - sizes) * lengths[users], 1e-9) * (counts > sizes)

    def of_other_folds(sums: Floats) -> Floats:
        return (sum_runs(sums, folds.user_offsets)[users] - sums) * scale[:, None, None]

    tastes = of_other_folds(sum_runs(folds.contents, folds.offsets)[:, :, None].astype(np.float64))
    moments = of_other_folds(outer_sums(folds.contents, folds.offsets))
    return np.concatenate(
        [tastes, np.broadcast_to(np.eye(moments.shape[1]), moments.shape), moments], axis=2
    )


def _average_over_sizes(regression: _Regression) -> tuple[Floats, Floats]:
    """The effects' posterior mean (2, effects) and covariance (2, effects, 2, effects)."""
    n_effects = len(regression.reach)
    shift, worth = np.split(np.diag(regression.reach)[1:], 2)
    # Prior variances that give the shift and the worth each half of a size of 1.
    unit = np.concatenate(
        [np.full(len(part), 0.5 / max(part.sum(), 1e-9)) for part in (shift, worth)]
    )
    centre = (ROTATION @ Effects.of_taste_alone(len(shift)).values).ravel()
    pull = regression.fold_scores.sum(axis=0).ravel() - regression.information @ centre

    log_weights, means, covariances = [], [], []
    for choice in map(list, product(range(len(SIZES)), repeat=2)):
        scales = np.sqrt(
            np.hstack([np.full((2, 1), GAIN_DOUBT**2), np.outer(SIZES[choice], unit)])
        ).ravel()
        precision = np.eye(len(scales)) + regression.information * np.outer(scales, scales)
        covariances.append(np.linalg.inv(precision) * np.outer(scales, scales))
        means.append(covariances[-1] @ pull)
        fit = (pull @ means[-1] - np.linalg.slogdet(precision)[1]) / 2
        log_weights.append(fit + np.log(SIZE_ODDS[choice]).sum())
    weights = softmax(log_weights)
    mean, apart = weights @ means, means - weights @ means
    covariance = np.tensordot(weights, covariances, 1) + apart.T @ (weights[:, None] * apart)
    return (centre + mean).reshape(2, -1), covariance.reshape(2, n_effects, 2, n_effects)


def _spreads(
    folds: Folds, residuals: Floats, by_user: Evidence, dispersion: float, likely_split: float
) -> Floats:
    """The typical squared length of users' own departures, in total and split."""
    n_folds, n_directions = np.diff(folds.user_offsets), residuals.shape[2]
    variances = _typical_variances(by_user)
    used = (n_folds > 1) & (variances > 0)
    # Products of different folds hold no noise, so a misjudged noise level cannot pass for spread.
    totals = sum_runs(residuals, folds.user_offsets)
    agreement = (totals @ totals.mT - sum_runs(residuals @ residuals.mT, folds.user_offsets))[used]
    share, variances = 1 - 1 / n_folds[used], variances[used]
    degrees = np.trace(by_user.content[used], axis1=1, axis2=2) / variances
    information = dispersion * by_user.timing[used] * variances[:, None, None]
    products = agreement / share[:, None, None] + information * degrees[:, None, None]

    grid = np.array(list(product(SPREADS, repeat=2)))
    total, split = grid.T[:, :, None] / n_directions  # (grid, 1)
    a = information[:, 0, 0] + 1 / total
    b = information[:, 0, 1]
    d = information[:, 1, 1] + 1 / split
    determinants = a * d - b * b
    explained = d * products[:, 0, 0] - 2 * b * products[:, 0, 1] + a * products[:, 1, 1]
    fit = (explained / determinants - degrees * np.log(determinants * total * split)) @ share / 2

    misses = np.log(grid / [USUAL_SPREAD, likely_split]) / [1.0, 0.5]
    return np.exp(softmax(fit - (misses**2).sum(axis=1) / 2) @ np.log(grid))


def _with_least_gain(effects: Floats, reach: Floats, doubt: float) -> Floats:
    """Keep utility leaning towards taste, unless what else it leans to stands clear of its doubt.

    Only a vector's direction decides a ranking, so one that is near zero by chance ranks by noise.
    """
    raised = effects.copy()
    if reach[0, 0] > 0 and effects[1] @ reach @ effects[1] < CLEAR_RATIO * doubt:
        raised[1, 0] += max(LEAST_GAIN - effects[1] @ reach[0] / reach[0, 0], 0)
    return raised


def own_vectors(
    evidence: Evidence, expected: Floats, population: Population
) -> tuple[Floats, Floats]:  # expected and the first result: (users, 2, directions)
    """Each user's posterior departure from what is expected of them, and its utility's variance."""
    variances, axes = np.linalg.eigh(evidence.content)  # the axes solve apart, 2 × 2 each
    timing = population.dispersion * ROTATION @ evidence.timing @ ROTATION
    surprises = (ROTATION @ evidence.scores - timing @ expected @ evidence.content) @ axes
    precisions = (
        variances.clip(min=0)[:, None, None] * timing[..., None]
        + np.linalg.inv(population.spread)[..., None]
    )
    (a, b), (_, d) = np.moveaxis(precisions, 0, 2)
    determinants, (first, second) = a * d - b * b, np.moveaxis(surprises, 1, 0)
    departures = np.stack([d * first - b * second, a * second - b * first], axis=1)
    return departures / determinants[:, None] @ axes.mT, (a / determinants).sum(axis=1)
