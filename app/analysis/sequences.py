"""Intervals that hold however often one looks, for ratios of sums over users.

They are the asymptotic confidence sequences of Waudby-Smith and others (2024).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.analysis.intervals import Estimate
from app.arrays import Floats

ALPHA = 0.05
MIXTURE_PRECISION = 0.02  # it makes them tightest at some hundreds of user-weeks
USERS_A_COVARIATE = 40


@dataclass(frozen=True)
class Mean:
    value: float
    variance: float  # of that estimate
    user_weeks: float  # behind it

    @classmethod
    def of(cls, totals: Floats, amounts: Floats, user_weeks: float) -> Self:
        n, whole = np.count_nonzero(amounts), amounts.sum()
        value = totals.sum() / whole
        # As if one more user had differed by one, or an arm of zeros would seem beyond doubt.
        squares = ((totals - value * amounts) ** 2).sum() + 1
        return cls(float(value), float(squares / whole**2 * n / max(n - 1, 1)), user_weeks)

    def minus(self, other: Self) -> Self:
        weeks = 2 / (1 / self.user_weeks + 1 / other.user_weeks)
        return type(self)(self.value - other.value, self.variance + other.variance, weeks)

    def estimate(
        self, comparisons: int = 1, lowest: float = -np.inf, highest: float = np.inf
    ) -> Estimate:
        information = MIXTURE_PRECISION * self.user_weeks
        squared = (1 + 1 / information) * (np.log1p(information) - 2 * np.log(ALPHA / comparisons))
        half = np.sqrt(squared * self.variance)
        return Estimate(*np.clip(self.value + np.array([0, -half, half]), lowest, highest).tolist())


def adjusted(totals: Floats, amounts: Floats, covariates: Floats) -> Floats:
    """Less what was known beforehand would predict, by one regression over all arms (CUPED).

    The covariates come in order of worth, and a small trial uses only the first few.
    """
    covariates = covariates[:, : np.count_nonzero(amounts) // USERS_A_COVARIATE]
    if covariates.size == 0:
        return totals
    centred = amounts[:, None] * (covariates - np.average(covariates, axis=0, weights=amounts))
    surprises = totals - amounts * totals.sum() / amounts.sum()
    slopes = np.linalg.lstsq(centred.T @ centred, centred.T @ surprises, rcond=1e-10)[0]
    return totals - centred @ slopes
