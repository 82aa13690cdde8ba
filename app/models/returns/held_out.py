"""The likelihood of users' later visits, under fits of their earlier ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from app import times
from app.arrays import Floats, owners_of, sum_runs
from app.data.clock import Clock
from app.data.splits import before
from app.data.vectors import Vectors
from app.data.visits import Visits
from app.models.returns.contents import Contents
from app.models.returns.histories import Histories
from app.models.returns.rates import Rates, rates_of
from app.models.returns.user_model import UserModels

TRAINING_SHARE = 0.8  # of the events
LEAST_EARLIER_VISITS = 5
MOST_USERS, MOST_VISITS = 50_000, 1_500_000  # a larger log is sampled


@dataclass(frozen=True)
class Split:
    past: Visits
    whole: Visits  # of the same users
    moment: int
    end: int
    device: torch.device

    @classmethod
    def of(cls, visits: Visits, moment: int, device: torch.device) -> Self | None:
        """None if no user has enough visits before the moment."""
        earlier = before(visits, moment)
        past = earlier.take(np.flatnonzero(np.diff(earlier.offsets) >= LEAST_EARLIER_VISITS))
        if len(past) == 0:
            return None
        whole = visits.take(np.searchsorted(visits.user_keys, past.user_keys))
        return cls(past=past, whole=whole, moment=moment, end=visits.newest, device=device)

    def strengths(self, fits: UserModels, vectors: Vectors) -> Floats:  # (visits, 2)
        return Contents.of(self.whole, vectors).strengths(fits.levels, fits.vectors)

    def strengths_without_content(self, fits: UserModels) -> Floats:
        return fits.strengths[owners_of(self.whole.offsets)]

    def score(self, clock: Clock, fits: UserModels, strengths: Floats) -> tuple[Floats, Floats]:
        """Each user's log-likelihood after the moment, and the rescaled waits there."""
        is_later = self.whole.starts >= self.moment
        histories, rates, total = self._run(clock, fits, self.whole, strengths, self.end)
        *_, so_far = self._run(clock, fits, self.past, strengths[~is_later], self.moment)
        speeds = clock.speeds[self.whole.starts // times.HOUR % len(clock.speeds)]
        log_rates = sum_runs(np.log(rates.rates * speeds) * is_later, histories.offsets)

        # The rate's integral between visits: the base rate's part, and the excitation spent.
        base = fits.base_rate[owners_of(histories.offsets)][1:] * np.diff(histories.times)
        spent = ((rates.unspent + rates.strengths)[:-1] - rates.unspent[1:]).sum(axis=1)
        apart = is_later[1:] & (np.diff(histories.times) > 0)
        return log_rates - (total - so_far), (base + spent)[apart]

    def _run(
        self, clock: Clock, fits: UserModels, visits: Visits, strengths: Floats, end: int
    ) -> tuple[Histories, Rates, Floats]:
        days, horizons = clock.user_times(visits, end)
        histories = Histories(visits.offsets, days, strengths[:, :0], horizons)
        rates = rates_of(histories, fits.base_rate, fits.decays, strengths, self.device)
        caused = (sum_runs(rates.strengths, visits.offsets) - rates.unspent_at_horizon).sum(axis=1)
        return histories, rates, fits.base_rate * histories.spans + caused
