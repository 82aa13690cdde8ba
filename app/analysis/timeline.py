"""Returns over time: one user's rate taken apart, and the platform's traffic."""

from dataclasses import dataclass

import numpy as np

from app import times
from app.arrays import Floats, Ints, distinct, owners_of
from app.data.visits import Visits
from app.generation import Generation
from app.models.item_vectors.learn import visit_strengths

SHOWN_VISITS, EXCITING_VISITS, POINTS = 40, 400, 500
TRAFFIC_DAYS = 90


@dataclass(frozen=True)
class Timeline:
    visits: Ints  # their starts
    moments: Ints
    rates: Floats  # (3, moments) base, impulse and utility, per day, before the weekly rhythm


def timeline(visits: Visits, model: np.void, generation: Generation, vectors: Floats) -> Timeline:
    """Of one user's latest visits."""
    estimator = generation.estimator
    clock, last = estimator.clock.extended(visits.starts), int(visits.starts[-1])
    strengths = np.tile(model["strengths"], (len(visits.starts), 1))
    if estimator.population.basis_is_returns and visits.items.max(initial=-1) < len(vectors):
        strengths = visit_strengths(visits, vectors, model["levels"][None], model["vectors"][None])
    shown = visits.starts[-SHOWN_VISITS:]
    end = last + max((last - int(shown[0])) // 10, times.DAY)
    moments = np.union1d(
        np.linspace(shown[0], end, POINTS).astype(np.int64), [*shown, *(shown + 1)]
    )

    # The user's clock has caught up with the platform's by their next visit, so count back from it.
    days, horizons, _ = clock.user_times(visits, end)
    earlier = np.searchsorted(visits.starts, moments)
    to_next = clock.read(np.append(visits.starts, end)[earlier]) - clock.read(moments)
    own = np.maximum(np.append(days, horizons)[earlier] - to_next, days[(earlier - 1).clip(min=0)])
    causes = np.arange(len(days))[-EXCITING_VISITS:]
    fading = np.exp(-(own[:, None] - days[causes]).clip(min=0) * model["decays"][:, None, None])
    pushes = strengths[causes].clip(min=0).T * model["decays"][:, None]
    excited = ((fading * (causes < earlier[:, None])) @ pushes[:, :, None])[:, :, 0]
    return Timeline(shown, moments, np.vstack([np.full(len(moments), model["base_rate"]), excited]))


def daily_traffic(visits: Visits, until: int) -> Ints:  # (days, 2)
    """Visits and active users in each 24 hours before the moment, oldest first."""
    ages = (until - visits.starts) // times.DAY
    recent = (ages >= 0) & (ages < TRAFFIC_DAYS)
    n_days = min(int(ages.max(initial=-1)) + 1, TRAFFIC_DAYS)
    user_days = owners_of(visits.offsets)[recent] * TRAFFIC_DAYS + ages[recent]
    counts = [
        np.bincount(own % TRAFFIC_DAYS, minlength=n_days)
        for own in (user_days, distinct(user_days))
    ]
    return np.column_stack(counts)[::-1]
