"""Learns the population's effects from all users' evidence, by empirical Bayes.

    a fold's vector = design · effects + its user's departure
    a fold's score ~ Normal(information · vector, information)

The effects have a normal prior whose size is unknown, and the departures one whose spread is. Both
are averaged over a grid. Components are held as total and split, as in evidence.py.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import softmax

from app.arrays import Floats, owners_of, sum_runs
from app.models.returns.evidence import (
    ROTATION,
    Evidence,
    Folds,
    individual_effects_p_value,
    outer_sums,
    shared_effect_p_value,
)
from app.models.returns.population import Effects, Population

# Content is claimed to affect returns below this p-value. It is strict because every generation
# tests again.
SIGNIFICANCE_LEVEL = 0.005
# In a huge log the least misfit is significant, so a shared effect must also be this large.
LEAST_SIZE = 0.03

# A size is a vector's mean squared length. The paper's vectors have size 1.
SIZES = np.array([0, 0.03, 0.1, 0.3, 1, 3, 10])  # that the shared effects may have
SIZE_ODDS = np.array([20, 1, 1, 1, 1, 0.3, 0.1])  # beforehand: most logs show no effect
GAIN_DEVIATION = 0.6  # of the prior on taste's gain, so that 0 and 1 are both plausible

# Utility keeps this much of the taste, unless its size is this many times its variance.
LEAST_GAIN, CLEAR_RATIO = 0.2, 2.0

SPREADS = np.geomspace(0.003, 10, 12)  # sizes that a user's departure may have
USUAL_SPREAD = 0.5  # half of a unit vector's size is the user's alone
# Of the log-normal prior on the spreads. The split's is tighter, as logs say little about it.
LOG_SPREAD_DEVIATIONS = np.array([1.0, 0.5])
# Where there are effects, the split's spread is expected to be this share of what they leave
# unexplained of two vectors near unit length. These suit the simulated worlds' `utility_error`.
SPLIT_SHARE, SIZE_OF_BOTH_VECTORS, SPLIT_SPREAD_RANGE = 0.65, 1.8, (0.35, 1.0)


@dataclass(frozen=True)
class _Regression:
    """The normal equations for the effects, with total and split one after the other."""

    fold_scores: Floats  # (folds, 2, effects)
    information: Floats  # (2 * effects, 2 * effects)
    gram: Floats  # (effects, effects) effects · gram · effects is their size


def learn_population(folds: Folds, lengths: Floats) -> Population:  # lengths: as in Effects
    n_directions = folds.contents.shape[1]
    by_fold, by_user, users = folds.by_fold(), folds.by_user(), owners_of(folds.user_offsets)
    expected_squares = by_fold.timing[:, 0, 0] @ np.trace(by_fold.content, axis1=1, axis2=2)
    if not expected_squares > 0:
        return Population.unknown(n_directions)
    dispersion = max(float((by_fold.scores[:, 0] ** 2).sum() / expected_squares), 1.0)

    # However long a history is, it is one user's: its weight levels off.
    usual = _typical_variances(by_user)[:, None, None] * USUAL_SPREAD / n_directions
    weights = np.linalg.inv(np.eye(2) + by_user.timing * usual)[users]
    designs, weighted_scores = _designs(folds, lengths), weights @ by_fold.scores
    content_designs = by_fold.content @ designs
    regression = _regression(
        designs, content_designs, weighted_scores, dispersion * weights @ by_fold.timing
    )
    effects, covariance = _average_over_sizes(regression)
    sizes = np.einsum("ce,ef,cf->c", effects, regression.gram, effects)
    size_covariance = np.einsum("aebf,ef->ab", covariance, regression.gram)

    shared_p_value, individual_p_value = _p_values(regression, weighted_scores, folds)
    shared_is_clear = shared_p_value < SIGNIFICANCE_LEVEL and sizes.sum() > LEAST_SIZE
    claimed = bool(shared_is_clear or individual_p_value < SIGNIFICANCE_LEVEL)

    residuals = by_fold.scores - dispersion * by_fold.timing @ (effects @ content_designs.mT)
    likely_split = _likely_split_spread(sizes, size_covariance, claimed)
    spreads = _spreads(folds, residuals, by_user, dispersion, likely_split)
    utility_variance = ROTATION[1] @ size_covariance @ ROTATION[1]
    to_mean = np.kron(ROTATION, designs.mean(axis=0))
    return Population(
        effects=Effects(_with_least_gain(ROTATION @ effects, regression.gram, utility_variance)),
        spread=ROTATION @ (np.diag(spreads) + size_covariance) @ ROTATION / n_directions,
        mean_content=folds.contents.mean(axis=0),
        mean_vectors=(to_mean @ effects.ravel()).reshape(2, -1),
        mean_covariance=to_mean @ covariance.reshape(effects.size, -1) @ to_mean.T,
        split_clarity=sizes[1] / size_covariance[1, 1],
        dispersion=dispersion,
        p_value=min(shared_p_value, individual_p_value),
        basis_is_returns=claimed,
    )


def _regression(
    designs: Floats,  # (folds, directions, effects)
    content_designs: Floats,  # likewise, times each fold's content information
    scores: Floats,  # (folds, 2, directions)
    timing: Floats,  # (folds, 2, 2)
) -> _Regression:
    """information = Σ over folds of timing ⊗ (designᵀ · content · design)"""
    flat = designs.reshape(-1, designs.shape[2])

    def block(row: int, column: int) -> Floats:
        return flat.T @ (content_designs * timing[:, row, column, None, None]).reshape(flat.shape)

    information = np.block([[block(0, 0), block(0, 1)], [block(1, 0), block(1, 1)]])
    return _Regression(
        fold_scores=scores @ designs,
        information=(information + information.T) / 2,
        gram=flat.T @ flat / len(designs),
    )


def _p_values(regression: _Regression, scores: Floats, folds: Folds) -> tuple[float, float]:
    """For effects that users share, and for each one's alone, with Bonferroni's correction."""
    fold_scores = regression.fold_scores
    taste_gain, total = fold_scores[:, 0, :1], fold_scores[:, 0]
    everything = fold_scores.reshape(len(fold_scores), -1)
    shared = [shared_effect_p_value(part) for part in (taste_gain, total, everything)]
    individual = individual_effects_p_value(scores[:, 0], folds.user_offsets)
    n_tests = len(shared) + 1
    return min(n_tests * min(shared), 1.0), min(n_tests * individual, 1.0)


def _likely_split_spread(sizes: Floats, size_covariance: Floats, claimed: bool) -> float:
    """Few logs can measure it. With no effects, it is taken to be as small as the total's are."""
    if claimed:
        unexplained = SIZE_OF_BOTH_VECTORS - sizes.sum()
        return float(np.clip(SPLIT_SHARE * unexplained, *SPLIT_SPREAD_RANGE))
    return min(size_covariance[0, 0] + sizes[0] + SPREADS[0], USUAL_SPREAD)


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
    """The effects' posterior mean (2, effects) and covariance (2, effects, 2, effects).

    For each pair of sizes, covariance = (information + prior precision)⁻¹ and mean = centre +
    covariance · gradient. The pairs are weighed by their odds times their marginal likelihood.
    """
    n_effects = len(regression.gram)
    shift, worth = np.split(np.diag(regression.gram)[1:], 2)
    # Prior variances that give the shift and the worth each half of a size of 1.
    unit = np.concatenate(
        [np.full(len(part), 0.5 / max(part.sum(), 1e-9)) for part in (shift, worth)]
    )
    centre = (ROTATION @ Effects.of_taste_alone(len(shift)).values).ravel()
    gradient = regression.fold_scores.sum(axis=0).ravel() - regression.information @ centre

    log_weights, means, covariances = [], [], []
    for choice in map(list, product(range(len(SIZES)), repeat=2)):
        scales = np.sqrt(
            np.hstack([np.full((2, 1), GAIN_DEVIATION**2), np.outer(SIZES[choice], unit)])
        ).ravel()
        precision = np.eye(len(scales)) + regression.information * np.outer(scales, scales)
        covariances.append(np.linalg.inv(precision) * np.outer(scales, scales))
        means.append(covariances[-1] @ gradient)
        fit = (gradient @ means[-1] - np.linalg.slogdet(precision)[1]) / 2
        log_weights.append(fit + np.log(SIZE_ODDS[choice]).sum())
    weights = softmax(log_weights)
    mean, apart = weights @ means, means - weights @ means
    covariance = np.tensordot(weights, covariances, 1) + apart.T @ (weights[:, None] * apart)
    return (centre + mean).reshape(2, -1), covariance.reshape(2, n_effects, 2, n_effects)


def _spreads(
    folds: Folds, residuals: Floats, by_user: Evidence, dispersion: float, likely_split: float
) -> Floats:
    """The typical squared length of users' departures, in total and split."""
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

    misses = np.log(grid / [USUAL_SPREAD, likely_split]) / LOG_SPREAD_DEVIATIONS
    return np.exp(softmax(fit - (misses**2).sum(axis=1) / 2) @ np.log(grid))


def _with_least_gain(effects: Floats, gram: Floats, variance: float) -> Floats:
    """Keep utility leaning towards taste, unless what else it leans to stands clear of noise.

    Only a vector's direction decides a ranking, so one that is near zero by chance ranks by noise.
    """
    raised = effects.copy()
    if gram[0, 0] > 0 and effects[1] @ gram @ effects[1] < CLEAR_RATIO * variance:
        raised[1, 0] += max(LEAST_GAIN - effects[1] @ gram[0] / gram[0, 0], 0)
    return raised


def user_departures(
    evidence: Evidence, expected: Floats, population: Population
) -> tuple[Floats, Floats]:  # expected and the first result: (users, 2, directions)
    """Each user's posterior departure from what is expected of them, and its utility's variance.

    departure = (information + spread⁻¹)⁻¹ · (score − information · expected)
    """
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
