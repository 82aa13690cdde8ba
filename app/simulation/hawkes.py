"""Draws visits from the return-time model.

A Hawkes process is a family tree: unprompted visits arrive at the base rate, and each visit causes
a Poisson number of later ones. Drawing a whole generation at a time is exact, and needs no loop
over visits.
"""

import numpy as np

from app.arrays import Floats, Ints
from app.models.returns.histories import ReturnModels


def unprompted_visits(
    models: ReturnModels, days: float, rng: np.random.Generator
) -> tuple[Ints, Floats]:  # users and times, in no order
    users = np.repeat(np.arange(len(models.base_rates)), rng.poisson(models.base_rates * days))
    return users, rng.uniform(0, days, len(users))


def caused_visits(
    models: ReturnModels, users: Ints, times: Floats, strengths: Floats, rng: np.random.Generator
) -> tuple[Ints, Floats]:  # users and times of the visits that these cause directly
    counts = rng.poisson(strengths.clip(min=0))  # (visits, 2)
    causes, components = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 2)
    waits = rng.exponential(1 / models.decays[users[causes], components])
    return users[causes], times[causes] + waits
