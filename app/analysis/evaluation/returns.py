"""How well return times after a moment are predicted from a fit on those before it."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from app import times
from app.arrays import Floats, owners_of, sum_runs
from app.data.clock import Clock, learn_clock
from app.data.splits import before
from app.data.vectors import Vectors
from app.data.visits import Visits
from app.models.returns.contents import Contents
from app.models.returns.estimators import UserFitter, learn_estimator
from app.models.returns.forecast import FORECAST_DAYS
from app.models.returns.histories import Histories
from app.models.returns.population import Estimator
from app.models.returns.rates import Rates, rates_of
from app.models.returns.user_model import UserModels

LEAST_EARLIER_VISITS = 5


@dataclass(frozen=True)
class HeldOutReturns:
    visits: Floats  # (users,) held out
    log_likelihoods: dict[str, Floats]  # by model: (users,) nats, as densities in real time
    rescaled_waits: Floats  # unit exponentials if the pooled model is right
    expected_visits: Floats  # (users,) in the week after the split
    actual_visits: Floats


def held_out_returns(
    visits: Visits,
    moment: int,
    vectors: Vectors,
    gap: int,
    device: torch.device,
    learned: Estimator | None = None,
) -> HeldOutReturns | None:
    """None if no user has enough visits before the moment. `learned` saves learning one again."""
    earlier = before(visits, moment)
    past = earlier.take(np.flatnonzero(np.diff(earlier.offsets) >= LEAST_EARLIER_VISITS))
    if len(past) == 0:
        return None
    whole = visits.take(np.searchsorted(visits.user_keys, past.user_keys))
    split = _Split(past=past, whole=whole, moment=moment, end=visits.newest, device=device)

    pooled, paper = (
        learned
        if learned and learned.pooled == flag
        else learn_estimator(earlier, vectors, pooled=flag, gap=gap, device=device)
        for flag in (True, False)
    )
    pooled_fits, paper_fits = (UserFitter(one, vectors, device)(past) for one in (pooled, paper))
    # The rhythm is the one learned before the split, but an outage is nobody's to predict.
    clock = replace(pooled.clock, outages=learn_clock(visits, gap).outages)
    days, horizons, _ = clock.user_times(past, moment)
    spans = horizons - days[past.offsets[:-1]]
    poisson = replace(pooled_fits, base_rate=(np.diff(past.offsets) - 1) / spans.clip(1e-6))

    def strengths(fits: UserModels) -> Floats:
        return Contents.of(whole, vectors).strengths(fits.levels, fits.vectors)

    usual = pooled_fits.strengths[owners_of(whole.offsets)]
    # Where the log shows no effect, the vectors only rank and the model of returns has no content.
    believed = strengths(pooled_fits) if pooled.population.basis_is_returns else usual
    scored, waits = split.score(clock, pooled_fits, believed)
    scores = {
        "pooled": scored,
        "pooled without content": split.score(clock, pooled_fits, usual)[0],
        "paper": split.score(Clock(), paper_fits, strengths(paper_fits))[0],
        "Poisson on the clock": split.score(clock, poisson, np.zeros_like(usual))[0],
    }
    is_later = whole.starts >= moment
    week_ends = min(moment + FORECAST_DAYS * times.DAY, visits.newest)
    in_week = is_later & (whole.starts <= week_ends)
    counts, actual = (sum_runs(flags.astype(float), whole.offsets) for flags in (is_later, in_week))
    week = np.diff(clock.read(np.array([moment, week_ends]))).item()  # less any outage
    expected = pooled_fits.outlook.expected_visits(max(week, 1e-9))
    return HeldOutReturns(
        visits=counts,
        log_likelihoods=scores,
        rescaled_waits=waits,
        expected_visits=expected,
        actual_visits=actual,
    )


@dataclass(frozen=True)
class _Split:
    past: Visits
    whole: Visits  # of the same users
    moment: int
    end: int
    device: torch.device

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
        days, horizons, _ = clock.user_times(visits, end)
        histories = Histories(visits.offsets, days, strengths[:, :0], horizons)
        rates = rates_of(histories, fits.base_rate, fits.decays, strengths, self.device)
        caused = (sum_runs(rates.strengths, visits.offsets) - rates.unspent_at_horizon).sum(axis=1)
        return histories, rates, fits.base_rate * histories.spans + caused
