"""Estimates with 95% intervals. Users are the independent units."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Floats

Z = 1.96


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @staticmethod
    def around(value: float, error: float) -> "Estimate":
        return Estimate(float(value), float(value - Z * error), float(value + Z * error))

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    def minus(self, other: "Estimate") -> "Estimate":
        """For independent estimates, by Newcombe's rule, which also suits lopsided intervals."""
        difference = self.value - other.value
        below = float(np.hypot(self.value - self.low, other.high - other.value))
        above = float(np.hypot(self.high - self.value, other.value - other.low))
        return Estimate(difference, difference - below, difference + above)

    def __format__(self, spec: str) -> str:
        spec = spec.replace(".", "z.")  # no minus before a zero
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def ratio(totals: Floats, amounts: Floats) -> Estimate | None:
    """sum(totals) / sum(amounts), or None with too few users to say how sure that is."""
    n, whole = np.count_nonzero(amounts), amounts.sum()
    if n < 5:
        return None
    value = totals.sum() / whole
    # The last factor widens the interval about as Student's t does.
    error = np.sqrt(((totals - value * amounts) ** 2).sum() * n / (n - 1)) / whole * (1 + 1.6 / n)
    return Estimate.around(value, error)


def share(hits: int, n: int) -> Estimate | None:
    """Wilson's interval, which stays honest near 0 and 1."""
    if n == 0:
        return None
    centre = (hits + Z**2 / 2) / (n + Z**2)
    half = Z * (hits * (n - hits) / n + Z**2 / 4) ** 0.5 / (n + Z**2)
    return Estimate(float(hits / n), float(max(centre - half, 0)), float(min(centre + half, 1)))
