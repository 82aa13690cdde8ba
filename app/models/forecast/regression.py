"""log(rate) = log(the user's plain recent rate) + weights · features

Ridge pulls the weights to zero, so a small log gets the plain rate.
"""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
from scipy.special import expit

from app.arrays import Bools, Floats
from app.data.habits import HALF_LIVES, RECENT, Habits

Kind = Literal["visits", "days", "chance"]

COUNT_PRIOR, DAYS_PRIOR, DOUBT_HALF_LIFE = 0.05, 4.0, 3.0
LEVEL_RIDGE, RIDGE = 1.0, 15.0
FEW_CASES = 2_000  # with fewer, one busy user's luck could bend the curves: the ridge is stronger
N_TRAITS = 2 * len(HALF_LIVES) + 2
# The traits whose products are features too: recent and all active days, age and silence.
PAIRED = (RECENT, len(HALF_LIVES) - 1, N_TRAITS - 2, N_TRAITS - 1)
N_FEATURES = 1 + N_TRAITS + len(PAIRED) * (len(PAIRED) + 1) // 2
NEWTON_STEPS, LONGEST_STEP = 8, 3.0


@dataclass(frozen=True)
class Regression:
    """Poisson for a count, and logistic for a chance."""

    kind: Kind
    weights: Floats = field(default_factory=lambda: np.zeros(N_FEATURES))
    # The lowest and highest traits that it has seen. Beyond them its curves mean nothing.
    bounds: Floats = field(default_factory=lambda: np.zeros((2, N_TRAITS)))

    @classmethod
    def fit(
        cls, kind: Kind, habits: Habits, days: Floats, outcomes: Floats | Bools, weights: Floats
    ) -> Self:
        if len(habits) == 0:
            return cls(kind)
        traits = _traits(habits)
        features, offsets = _features(traits), np.log(days * _plain_rates(habits, kind))
        ridge, fitted = (
            np.array([LEVEL_RIDGE] + [RIDGE * (1 + FEW_CASES / len(habits))] * (N_FEATURES - 1)),
            np.zeros(N_FEATURES),
        )
        for _ in range(NEWTON_STEPS):
            means = _mean(kind, offsets + features @ fitted)
            variances = means * (1 - means) if kind == "chance" else means
            slope = features.T @ (weights * (outcomes - means)) - ridge * fitted
            curvature = (features.T * (weights * variances)) @ features + np.diag(ridge)
            step = np.linalg.solve(curvature, slope)
            fitted += step / max(np.abs(features @ step).max() / LONGEST_STEP, 1)
        return cls(kind, fitted, np.array([traits.min(axis=0), traits.max(axis=0)]))

    def predict(self, habits: Habits, days: float) -> Floats:
        lifts = _features(_traits(habits).clip(*self.bounds)) @ self.weights
        return _mean(self.kind, np.log(days * _plain_rates(habits, self.kind)) + lifts)


def _mean(kind: Kind, logs: Floats) -> Floats:
    return expit(logs) if kind == "chance" else np.exp(logs)


def _plain_rates(habits: Habits, kind: Kind) -> Floats:  # (users,) a day
    counts = habits.visits if kind == "visits" else habits.active_days
    # A newcomer's first days say little. This fades, or steady users would seem to speed up.
    doubt = DAYS_PRIOR * 0.5 ** (habits.ages / DOUBT_HALF_LIFE)
    return (counts[:, RECENT] + COUNT_PRIOR) / (habits.spans[:, RECENT] + doubt)


def _traits(habits: Habits) -> Floats:  # (users, N_TRAITS) each of about unit size
    days, visits = (np.log(part + 2 * COUNT_PRIOR) for part in (habits.active_days, habits.visits))
    age, silence = np.log1p(habits.ages) / 2 - 2, np.log1p(habits.silences) / 2 - 1
    return np.column_stack([days / 2, visits - days, age, silence])


def _features(traits: Floats) -> Floats:
    products = (
        traits[:, one] * traits[:, other] for one in PAIRED for other in PAIRED if one <= other
    )
    return np.column_stack([np.ones(len(traits)), traits, *products])
