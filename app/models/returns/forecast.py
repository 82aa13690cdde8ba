"""Visits to come, for users who go on opening what they have opened so far."""

from dataclasses import dataclass, replace

import numpy as np

from app.arrays import Floats, distinct
from app.models.returns.histories import ReturnModels
from app.models.returns.simulation import caused_visits, unprompted_visits

FORECAST_DAYS = 7
# A process whose visits each cause one or more never settles.
MOST_STRENGTH = 0.95
SIMULATED_VISITS = 200_000


@dataclass(frozen=True)
class Outlook:
    """Where users stand at the end of their histories."""

    base_rates: Floats  # (users,)
    decays: Floats  # (users, 2)
    strengths: Floats  # (users, 2) of a typical visit
    unspent: Floats  # (users, 2) visits that past ones have yet to cause
    pauses: Floats  # (users,) days for which a visit stops the user's clock

    @property
    def stable_strengths(self) -> Floats:
        strengths = self.strengths.clip(min=1e-6)
        return strengths * np.minimum(MOST_STRENGTH / strengths.sum(axis=1, keepdims=True), 1)

    def expected_visits(self, days: float) -> Floats:  # (users,)
        return self._visits_within(days * self._free_shares(days))

    def _free_shares(self, days: float) -> Floats:
        """The share of the time that each user's clock runs."""
        return 1 / (1 + self.pauses * self._visits_within(np.array(days)) / days)

    def _visits_within(self, days: Floats) -> Floats:
        """The mean rate relaxes to base_rate / (1 - strengths) as a sum of two exponentials."""
        strengths, decays = self.stable_strengths, self.decays
        calm = 1 - strengths.sum(axis=1)
        steady, rate = self.base_rates / calm, self.base_rates + (self.unspent * decays).sum(axis=1)
        slope = (decays * (strengths * rate[:, None] - self.unspent * decays)).sum(axis=1)
        half_sum, product = (decays * (1 - strengths)).sum(axis=1) / 2, decays.prod(axis=1) * calm
        fast = half_sum + np.sqrt((half_sum**2 - product).clip(min=0))
        slow = product / fast
        fast_part = (-slope - slow * (rate - steady)) / (fast - slow)
        relaxing = fast_part * -np.expm1(-fast * days) / fast
        relaxing += (rate - steady - fast_part) * -np.expm1(-slow * days) / slow
        return (steady * days + relaxing).clip(min=0)

    def by_day(self, day_ends: Floats) -> Floats:  # (days, 2)
        """Expected visits and active users in each day, over all users."""
        free = self._free_shares(float(day_ends[-1]))
        visits = np.diff([self._visits_within(end * free).sum() for end in day_ends], prepend=0)
        # Someone this busy is active every day anyway, so the simulation need not draw more.
        capped = replace(
            self, base_rates=self.base_rates.clip(max=20), unspent=self.unspent.clip(max=200)
        )
        return np.column_stack([visits, np.minimum(capped._active_users(day_ends), visits)])

    def _active_users(self, day_ends: Floats) -> Floats:
        rng, days = np.random.default_rng(0), float(day_ends[-1])
        expected = self.expected_visits(days)
        # Each user is simulated the same number of times on average, which may be below once.
        copies = SIMULATED_VISITS / max(expected.sum(), 0.1 * len(expected), 1)
        who = np.repeat(np.arange(len(expected)), (copies + rng.random(len(expected))).astype(int))
        speeds = self._free_shares(days)[who]
        models = ReturnModels(
            self.base_rates[who] * speeds,
            self.decays[who] * speeds[:, None],
            self.stable_strengths[who],
            np.zeros((len(who), 2, 0)),
        )
        drawn = [unprompted_visits(models, days, rng)]
        drawn.append(
            caused_visits(models, np.arange(len(who)), np.zeros(len(who)), self.unspent[who], rng)
        )
        users, times = map(np.concatenate, zip(*drawn, strict=True))
        visited = [np.zeros(0, np.int64)]
        while len(users := users[times < days]):
            times = times[times < days]
            visited.append(users * len(day_ends) + np.searchsorted(day_ends, times))
            users, times = caused_visits(models, users, times, models.levels[users], rng)
        user_days = distinct(np.concatenate(visited))
        return np.bincount(user_days % len(day_ends), minlength=len(day_ends)) / copies
