"""How well return times after a moment are predicted from a fit on those before it."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from app import times
from app.arrays import Floats, sum_runs
from app.data.clock import Clock, learn_clock
from app.data.splits import before
from app.data.vectors import Vectors
from app.data.visits import Visits
from app.models.forecast.model import WEEK, Forecaster
from app.models.returns.estimators import UserFitter, learn_estimator
from app.models.returns.held_out import Split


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
) -> HeldOutReturns | None:
    """None if no user has enough visits before the moment."""
    if (split := Split.of(visits, moment, device)) is None:
        return None
    earlier, past, whole = before(visits, moment), split.past, split.whole

    # Not the confirmed estimator: this is the very test that confirms one.
    pooled, paper = (
        learn_estimator(earlier, vectors, pooled=flag, gap=gap, device=device)
        for flag in (True, False)
    )
    pooled_fits, paper_fits = (UserFitter(one, vectors, device)(past) for one in (pooled, paper))
    # The rhythm is the one learned before the split, but an outage is nobody's to predict.
    clock = replace(pooled.clock, outages=learn_clock(visits, gap).outages)
    days, horizons = clock.user_times(past, moment)
    spans = horizons - days[past.offsets[:-1]]
    poisson = replace(pooled_fits, base_rate=(np.diff(past.offsets) - 1) / spans.clip(1e-6))

    usual = split.strengths_without_content(pooled_fits)
    # Where the log shows no effect, the vectors only rank and the model of returns has no content.
    believed = (
        split.strengths(pooled_fits, vectors) if pooled.population.basis_is_returns else usual
    )
    paper_clock = Clock(outages=clock.outages[clock.outages[:, 1] > moment].clip(min=moment))
    scored, waits = split.score(clock, pooled_fits, believed)
    scores = {
        "pooled": scored,
        "pooled without content": split.score(clock, pooled_fits, usual)[0],
        "paper": split.score(paper_clock, paper_fits, split.strengths(paper_fits, vectors))[0],
        "Poisson on the clock": split.score(clock, poisson, np.zeros_like(usual))[0],
    }
    is_later = whole.starts >= moment
    week_ends = min(moment + WEEK * times.DAY, visits.newest)
    in_week = is_later & (whole.starts <= week_ends)
    counts, actual = (sum_runs(flags.astype(float), whole.offsets) for flags in (is_later, in_week))
    week = np.diff(clock.read(np.array([moment, week_ends]))).item()  # less any outage
    forecaster = Forecaster.of(earlier, moment, gap)
    expected = forecaster.outlook(past, moment).visits / forecaster.uptime * week / WEEK
    return HeldOutReturns(
        visits=counts,
        log_likelihoods=scores,
        rescaled_waits=waits,
        expected_visits=expected,
        actual_visits=actual,
    )
