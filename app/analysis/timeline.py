"""One user's rate of return over time, taken apart."""

from dataclasses import dataclass

import numpy as np

from app import times
from app.arrays import Floats, Ints
from app.data.vectors import Vectors
from app.data.visits import Visits
from app.models.returns.contents import Contents
from app.models.returns.population import Estimator
from app.models.returns.user_model import UserModel

SHOWN_VISITS, EXCITING_VISITS, POINTS = 40, 400, 500


@dataclass(frozen=True)
class Timeline:
    visits: Ints  # their starts
    moments: Ints
    rates: Floats  # (3, moments) base, impulse and utility, per day, before the weekly rhythm


def timeline(visits: Visits, model: UserModel, estimator: Estimator, vectors: Vectors) -> Timeline:
    """Of one user's latest visits."""
    clock, last = estimator.clock.extended(visits.starts), int(visits.starts[-1])
    strengths = np.tile(model.strengths, (len(visits.starts), 1))
    if estimator.population.basis_is_returns:
        strengths = Contents.of(visits, vectors).strengths(model.levels[None], model.vectors[None])
    shown = visits.starts[-SHOWN_VISITS:]
    end = last + max((last - int(shown[0])) // 10, times.DAY)
    moments = np.union1d(
        np.linspace(shown[0], end, POINTS).astype(np.int64), [*shown, *(shown + 1)]
    )

    # The user's clock has caught up with the platform's by their next visit, so count back from it.
    days, horizons = clock.user_times(visits, end)
    earlier = np.searchsorted(visits.starts, moments)
    to_next = clock.read(np.append(visits.starts, end)[earlier]) - clock.read(moments)
    last_visit = days[(earlier - 1).clip(min=0)]
    user_days = np.maximum(np.append(days, horizons)[earlier] - to_next, last_visit)
    causes = np.arange(len(days))[-EXCITING_VISITS:]
    ages = (user_days[:, None] - days[causes]).clip(min=0)
    fading = np.exp(-ages * model.decays[:, None, None])
    pushes = strengths[causes].clip(min=0).T * model.decays[:, None]
    excited = ((fading * (causes < earlier[:, None])) @ pushes[:, :, None])[:, :, 0]
    return Timeline(shown, moments, np.vstack([np.full(len(moments), model.base_rate), excited]))
