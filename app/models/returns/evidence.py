"""What return times say about content, gathered so that habits and phases do not pass for effects.

Each history is cut into folds of equal duration, and a visit is compared only with the others in
its fold. For vectors u, a fold's score is about Normal(I u, I), with I = timing ⊗ content. What a
fold is asked about, the user's taste, comes from their other folds: a busy spell shapes the taste,
so taste would otherwise seem to cause the spell. Folds of equal visit counts would not do, because
a busy spell spans several of those.

Components are held as total = (impulse + utility) / √2 and split = (impulse − utility) / √2,
because return times tell far more about the first.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from app.arrays import Floats, Ints, offsets_of, owners_of, sum_runs
from app.models.returns.histories import CONTENT_SCALE

# Maps impulse and utility to total and split, and back.
ROTATION = np.array([[1, 1], [1, -1]]) / np.sqrt(2)
OCCASION_PRIOR_VISITS = 20  # keeps an occasion with a few visits from explaining them away
_TILE = 16


@dataclass(frozen=True)
class Evidence:
    """One row for each run of visits: a fold, or a whole user."""

    scores: Floats  # (runs, 2, dimensions) the log-likelihood's slope in the vectors
    timing: Floats  # (runs, 2, 2)
    content: Floats  # (runs, dimensions, dimensions)

    def scores_at_zero(self, vectors: Floats) -> Floats:
        """What the scores would be at zero, had they been taken at these impulses and utilities."""
        return self.scores + self.timing @ ROTATION @ vectors @ self.content


@dataclass(frozen=True)
class Folds:
    user_offsets: Ints  # (users + 1,) where each user's folds start
    offsets: Ints  # (folds + 1,) where each fold's visits start
    contents: Floats  # (visits, dimensions)
    centred: Floats  # (visits, 2 + dimensions) responses and contents, less their fold's mean

    @property
    def user_visit_offsets(self) -> Ints:
        return self.offsets[self.user_offsets]

    def by_fold(self) -> Evidence:
        return _evidence(self.centred, self.offsets, np.diff(self.offsets) - 1)

    def by_user(self) -> Evidence:
        visits = self.user_visit_offsets
        return _evidence(self.centred, visits, np.diff(visits) - np.diff(self.user_offsets))


def cut_folds(
    offsets: Ints,  # (users + 1,)
    times: Floats,  # (visits,)
    contents: Floats,  # (visits, dimensions)
    responses: Floats,  # (visits, 2)
    occasions: Sequence[Ints] = (),  # each (visits,): labels that users share, such as the hour
) -> Folds:
    """Visits with no content are left out. So is whatever content an occasion explains."""
    kept = np.flatnonzero(contents.any(axis=1))
    counts, contents = np.diff(np.searchsorted(kept, offsets)), contents[kept].astype(np.float32)
    n_folds = np.maximum(np.clip(counts // 10, 1 + (counts >= 4), 4), counts // 100)
    user_offsets = offsets_of(n_folds)
    visit_offsets, times = offsets_of(counts), times[kept]
    users = owners_of(visit_offsets)
    first, last = times[visit_offsets[users]], times[visit_offsets[users + 1] - 1]
    place = (times - first) / np.maximum(last - first, 1e-12) * n_folds[users]
    folds = user_offsets[users] + np.minimum(place.astype(np.int64), n_folds[users] - 1)
    sizes = np.bincount(folds, minlength=user_offsets[-1])
    fold_offsets, in_folds = offsets_of(sizes), _membership(folds, len(sizes))

    def centre(values: Floats) -> Floats:
        means = in_folds @ values / np.maximum(sizes, 1, dtype=np.float32)[:, None]
        return values - np.repeat(means, sizes, axis=0)

    centred = centre(np.hstack([responses[kept] @ ROTATION, contents], dtype=np.float32))
    for labels in occasions:
        numbers = labels[kept] - labels.min()
        members = _membership(numbers, numbers.max(initial=0) + 1)
        means = members @ centred[:, 2:] / (members.sum(axis=1) + OCCASION_PRIOR_VISITS)[:, None]
        centred[:, 2:] -= centre(members.T @ means)
    return Folds(user_offsets, fold_offsets, contents, centred)


def _membership(labels: Ints, n_labels: int) -> sparse.csc_array:  # (labels, members)
    """A product with this sums by label, several times faster than sum_runs() on wide rows."""
    parts = np.ones(len(labels), np.float32), labels, np.arange(len(labels) + 1)
    return sparse.csc_array(parts, (n_labels, len(labels)))


def outer_sums(values: Floats, offsets: Ints) -> Floats:  # (runs, columns, columns)
    """Each run's sum of outer products, without holding one for every row."""
    counts, n_columns = np.diff(offsets), values.shape[1]
    tile_offsets = offsets_of(-(-counts // _TILE))
    padded = np.zeros((tile_offsets[-1] * _TILE, n_columns), np.float32)
    shifts = np.repeat(tile_offsets[:-1] * _TILE - offsets[:-1], counts)
    padded[shifts + np.arange(len(values))] = values
    tiles = padded.reshape(tile_offsets[-1], _TILE, n_columns)
    products = (tiles.mT.copy() @ tiles).reshape(len(tiles), n_columns**2)
    sums = _membership(owners_of(tile_offsets), len(counts)) @ products
    return sums.reshape(len(counts), n_columns, n_columns).astype(np.float64)


def _evidence(centred: Floats, offsets: Ints, freedom: Ints) -> Evidence:
    sums = outer_sums(centred, offsets)
    content = sums[:, 2:, 2:] * (CONTENT_SCALE**2 / np.maximum(freedom, 1))[:, None, None]
    return Evidence(sums[:, :2, 2:] * CONTENT_SCALE, sums[:, :2, :2], content)


def shared_effect_p_value(scores: Floats) -> float:  # scores: (folds, effects)
    """A score test: how often the folds would agree this well if each had a random sign.

    statistic = (Σ scores)ᵀ (Σ scores scoresᵀ)⁻¹ (Σ scores), against chi-square

    The variance is the folds' own, so the test holds even where the timing model is wrong.
    """
    variances, axes = np.linalg.eigh(scores.T @ scores)
    real = variances > 1e-9 * variances.max(initial=0)
    statistic = ((scores.sum(axis=0) @ axes[:, real]) ** 2 / variances[real]).sum()
    return float(chdtrc(real.sum(), statistic)) if real.any() else 1.0


def individual_effects_p_value(scores: Floats, user_offsets: Ints) -> float:  # (folds, dimensions)
    """Likewise for each user's folds agreeing among themselves, in any direction."""
    squares = (scores**2).sum(axis=1)
    agreement = (sum_runs(scores, user_offsets) ** 2).sum() - squares.sum()
    variances = 2 * (
        (outer_sums(scores, user_offsets) ** 2).sum(axis=(1, 2))
        - sum_runs(squares**2, user_offsets)
    )
    variances = variances.clip(min=0) * (np.diff(user_offsets) > 1)
    if variances.sum() <= 0:
        return 1.0
    # The sum is skewed, at worst like a chi-square with one degree for each user who counts.
    degrees = variances.sum() ** 2 / (variances**2).sum()
    return float(
        chdtrc(degrees, max(degrees + agreement * np.sqrt(2 * degrees / variances.sum()), 0))
    )
