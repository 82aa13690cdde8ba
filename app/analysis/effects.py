"""What each item or category does to the average user's returns."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from app.analysis.intervals import Z
from app.arrays import Floats, Ints
from app.models.returns.population import Estimator

CLEAR_SPLIT = 2.0  # its squared length, over its variance


@dataclass(frozen=True)
class ItemEffects:
    """Columns: impulse, utility, and utility less impulse. All against the typical opened item."""

    values: Floats  # (rows, 3)
    errors: Floats  # (rows, 3) standard errors

    def verdict(self, row: int) -> str:
        lead, error = self.values[row, 2], self.errors[row, 2]
        return "lasting" if lead > Z * error else "fleeting" if lead < -Z * error else "unclear"


def why_not(estimator: Estimator | None) -> str | None:
    """Why the log cannot tell impulse from utility, or None if it can."""
    if estimator is None:
        return "Nothing has been fitted yet."
    if not estimator.pooled:
        return "The paper estimator fits each user alone, so it says nothing of the catalogue."
    if not estimator.population.basis_is_returns:
        return estimator.basis_message
    if estimator.population.split_clarity < CLEAR_SPLIT:
        return "The log cannot tell whether the pull of content is lasting or fleeting."
    return None


def item_effects(
    estimator: Estimator, contents: Floats
) -> ItemEffects:  # contents: (rows, directions)
    population, n = estimator.population, contents.shape[1]
    centred, blocks = (
        contents - population.mean_content,
        population.mean_covariance.reshape(2, n, 2, n),
    )
    contrasts = np.array([[1, 0], [0, 1], [-1, 1]])
    variances = [
        ((centred @ np.einsum("a,aibj,b->ij", c, blocks, c)) * centred).sum(axis=1)
        for c in contrasts
    ]
    return ItemEffects(
        centred @ (contrasts @ population.mean_vectors).T,
        np.sqrt(np.column_stack(variances).clip(min=0)),
    )


def category_contents(labels: Ints, contents: Floats, n_categories: int) -> tuple[Floats, Ints]:
    """Each category's mean content and size, from pairs of item and category."""
    members = sparse.csr_array(
        (np.ones(len(labels)), labels.T[::-1]), (n_categories, len(contents))
    )
    sizes = np.bincount(labels[:, 1], minlength=n_categories)
    return members @ contents / np.maximum(sizes, 1)[:, None], sizes
