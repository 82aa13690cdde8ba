"""Keeps the claim that content affects returns only while later returns bear it out.

The log's earlier part must make the claim by itself. Its fits then predict the rest with content
and without, and the gain must be clear, or else not far short of what those fits promise.
"""

from dataclasses import replace

import numpy as np
import torch

from app.arrays import owners_of
from app.data.splits import before, sample_users, split_time
from app.data.vectors import Vectors
from app.data.visits import Visits
from app.models.returns.estimators import UserFitter, learn_estimator
from app.models.returns.held_out import MOST_USERS, MOST_VISITS, TRAINING_SHARE, Split
from app.models.returns.population import Estimator

# In standard errors. A shortfall is allowed more, since true effects are fitted a little too large.
CLEAR_GAIN, CLEAR_SHORTFALL = 2, 5
# At random, one of two successive waits is typically 3 times the other. By a timetable it is 1.
LEAST_WAIT_RATIO = 1.3


def learn_confirmed_estimator(
    visits: Visits, vectors: Vectors, *, pooled: bool, gap: int, device: torch.device
) -> Estimator:
    estimator = learn_estimator(visits, vectors, pooled=pooled, gap=gap, device=device)
    population = estimator.population
    if (
        pooled
        and population.basis_is_returns
        and not _is_borne_out(estimator, visits, vectors, device)
    ):
        return replace(estimator, population=replace(population, basis_is_returns=False))
    return estimator


def _is_evenly_spaced(visits: Visits) -> bool:
    """Such times break the model's assumptions, and whatever it finds in them is an artefact."""
    users, waits = owners_of(visits.offsets), np.diff(visits.starts) + 1.0
    is_pair = users[2:] == users[:-2]
    ratios = waits[1:][is_pair] / waits[:-1][is_pair]
    return len(ratios) == 0 or bool(np.median(np.maximum(ratios, 1 / ratios)) < LEAST_WAIT_RATIO)


def _is_borne_out(whole: Estimator, visits: Visits, vectors: Vectors, device: torch.device) -> bool:
    visits = sample_users(visits, most_users=MOST_USERS, most_visits=MOST_VISITS)
    if _is_evenly_spaced(visits):
        return False
    moment = split_time(visits, TRAINING_SHARE)
    if (split := Split.of(visits, moment, device)) is None:
        return False
    gap = whole.clock.visit_gap
    earlier = learn_estimator(before(visits, moment), vectors, pooled=True, gap=gap, device=device)
    if not earlier.population.basis_is_returns:
        return False

    fits = UserFitter(earlier, vectors, device)(split.past)
    clock = replace(earlier.clock, outages=whole.clock.outages)
    usual = split.strengths_without_content(fits)
    effects = split.strengths(fits, vectors) - usual
    without, halfway, with_content = (
        split.score(clock, fits, usual + share * effects)[0] for share in (0, 0.5, 1)
    )
    gains = with_content - without  # (users,) nats
    # The likelihood is near a parabola in the share. If the fits were right, its top would be at 1.
    promised = max(2 * (2 * halfway - without - with_content).sum(), 0)
    error = max(np.sqrt(len(gains)) * gains.std(), np.sqrt(2 * promised))
    return bool(gains.sum() > min(CLEAR_GAIN * error, promised - CLEAR_SHORTFALL * error))
