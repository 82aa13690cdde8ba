"""Fits the quick model's weights by replaying the log's latest events.

The log is cut at a few moments. Statistics from before each cut predict events after it, so the
weights learn how fast this catalogue goes stale, and no event helps to predict itself.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from app.arrays import Floats, dot
from app.data.openings import Openings
from app.models.quick.features import N_TASTE_FEATURES, Statistics
from app.models.quick.replay import replay
from app.models.quick.statistics import N_APPEAL_FEATURES, count_statistics
from app.models.softmax import Choices, Prior, fit_weights

CUTS = (0.85, 0.9, 0.95)  # shares of the log: late, since the weights must suit the present

# Where the weights start, and stay if the log is too short to move them: items are opened in
# proportion to their popularity, like content and links help, and repeats are left open.
PRIOR_APPEAL = np.pad([0.4, 0.4, 0.2], (0, N_APPEAL_FEATURES - 3))  # the slowest time scales
PRIOR_TASTE = np.pad([1.5, 0.5], (0, N_TASTE_FEATURES - 2))  # lasting and latest content
PRIOR_REPEATS, PRIOR_SEEN_LINKS = np.zeros(6), np.zeros(3)
PRIOR_LINKS = np.array([0.3, 0.1, 0.2, 0.1, 0.4, 0.1])  # each kind of link, at each of LIFT_SCALES
PRIOR_WEIGHTS = np.concatenate(
    [PRIOR_APPEAL, PRIOR_TASTE, PRIOR_REPEATS, PRIOR_LINKS, PRIOR_SEEN_LINKS]
)
PRIOR_PRECISION = 8.0  # a deviation of about a third, which some dozens of events outweigh

LATEST_EVENTS_COMPARED = 10_000  # a newcomer appeals no more than the typical one of these


@dataclass(frozen=True)
class Mix:
    statistics: Statistics  # of the whole log
    appeal: Floats
    newcomer_appeal: float
    taste_weights: Floats
    rule_weights: Floats


def fit_mix(openings: Openings, contents: Floats) -> Mix:
    """The items opened are numbered from 0, with no gaps."""
    rng, cuts = np.random.default_rng(0), [int(share * len(openings)) for share in (*CUTS, 1)]
    counts = count_statistics(openings, cuts, contents)
    choices: list[Choices] = []
    for start, stop in pairwise(cuts):
        appeal_features, statistics = next(counts)
        choices += replay(openings, range(start, stop), appeal_features, statistics, rng)
    [weights] = fit_weights(choices, Prior(PRIOR_WEIGHTS[None], PRIOR_PRECISION))
    appeal_weights, taste_weights, rule_weights = np.split(
        weights, np.cumsum([N_APPEAL_FEATURES, N_TASTE_FEATURES])
    )

    appeal_features, statistics = next(counts)
    appeal = dot(appeal_features, appeal_weights)
    newcomer_appeal = appeal[-1]  # counted as if it had just been opened once
    if len(openings):
        typical = np.median(appeal[openings.items[-LATEST_EVENTS_COMPARED:]])
        newcomer_appeal = min(newcomer_appeal, typical)
        # The replay never weighs an item with no events, so the weights say nothing about one.
        appeal[-1] = appeal[:-1].min()
    return Mix(
        statistics=statistics,
        appeal=appeal,
        newcomer_appeal=float(newcomer_appeal),
        taste_weights=taste_weights,
        rule_weights=rule_weights,
    )
