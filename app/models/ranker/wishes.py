"""Fits weights where a user went on to open several items, and a list needs only one of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from app.arrays import Floats
from app.models.softmax import Choices, Prior, fit_weights

# At 0, every wanted item must be predicted, however obscure; at 1, any one of them will do.
FOCUS = 0.75
SCALE_PRECISION, LEAST_SCALE = 15.0, 0.05


@dataclass(frozen=True)
class Wishes:
    """A batch of cases, each with a sample of items. The fields are otherwise as in Choices."""

    features: Floats
    offsets: Floats
    log_worths: Floats  # (cases, items) -inf for an item that was not wanted
    contexts: Floats

    @classmethod
    def of(cls, features: Floats, offsets: Floats, worths: Floats, contexts: Floats) -> Self:
        """Without the cases in which nothing was wanted."""
        rows = worths.any(axis=1)
        log_worths = np.log(worths, out=np.full(worths.shape, -np.inf), where=worths > 0)
        parts = features, offsets, log_worths, contexts
        # Features are most of a refit's memory, so they are copied only where rows must go.
        kept = parts if rows.all() else (part[rows] for part in parts)
        return cls(*(part.astype(np.float32, copy=False) for part in kept))

    def logits(self, weights: Floats) -> Floats:
        return (self.features @ (self.contexts @ weights).astype(np.float32)[:, :, None])[:, :, 0]

    def choices(self, favoured: Floats | None = None) -> Choices:
        """What was chosen is a mix of the wanted items, leaning to those that score well."""
        leanings = 0 if favoured is None else FOCUS * self.logits(favoured)
        shares = softmax(self.log_worths + leanings, axis=1)
        chosen = (shares[:, None] @ self.features)[:, 0]
        return Choices(self.features, chosen, self.offsets, self.contexts)


def fit_to_wishes(wishes: Sequence[Wishes], prior: Prior, start: Floats | None = None) -> Floats:
    """One round of expectation and maximisation from the start, or the plain fit without one."""
    return fit_weights([batch.choices(start) for batch in wishes], prior, start)


def calibrated(weights: Floats, wishes: Sequence[Wishes]) -> Floats:
    """Scaled so that logits give true chances, which the hit budget relies on. The order stays."""
    by_logit = [
        replace(batch, features=batch.logits(weights)[:, :, None], contexts=batch.contexts[:, :1])
        for batch in wishes
    ]
    [[scale]] = fit_to_wishes(by_logit, Prior(np.ones((1, 1)), SCALE_PRECISION))
    return weights * max(scale, LEAST_SCALE)
