"""Fits the ranker's weights to replays, and checks them on the last one."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Floats
from app.models.quick import mixing
from app.models.quick.features import STRONG_LASTING_LINK
from app.models.ranker.check import RIVALS, Check, check_weights
from app.models.ranker.crowd import N_TRAITS, OPEN_RATE_TRAIT, RATING_TRAIT, WORTH_TRAITS
from app.models.ranker.features import N_CONTEXTS, N_EASE_FEATURES, SIZES
from app.models.ranker.replay import Replay
from app.models.ranker.wishes import calibrated, fit_to_wishes
from app.models.softmax import Prior, fit_weights

# By context. Being mid-visit or a stranger changes much, and the rest only shade the weights.
PRIOR_PRECISIONS = np.append(np.full(3, 15.0), np.full(N_CONTEXTS - 3, 50.0))
SHOWN_PRECISION = 300.0  # what is opened of what is shown is mostly chance
LEAST_CASES_OF_SHOWING = 200
# Likelihood is timid about what the history links to. Where tastes matter, more weight there costs
# no hits, and gives lists that differ more from each other.
LINKS_BOOST = 1.5
# Where most people follow the trend, this gives a niche's fans their own, and costs no hits either.
NICHE_LEAN = 0.6
TASTE_MATTERS_BETWEEN = (0.75, 1.0)  # of EASE's hits over the counts': from not at all to fully
RATING_LEAN = 2.5  # nats for a verdict one higher: being opened is not the same as being liked


@dataclass(frozen=True)
class Weights:
    """Each is (context features, features)."""

    among_unseen: Floats  # the best rival's, if they have lost the check
    among_all: Floats  # for each repeat, and for all unseen items together
    when_shown: Floats  # for an item that is shown anyway; empty with few impressions


def _prior() -> Prior:
    """As the quick model's, with popularity by weight, and good ratings and open rates helping."""
    traits = np.zeros(N_TRAITS)
    traits[WORTH_TRAITS] = mixing.PRIOR_APPEAL[: len(WORTH_TRAITS)]
    traits[[RATING_TRAIT, OPEN_RATE_TRAIT]] = 1
    rules = mixing.PRIOR_REPEATS, mixing.PRIOR_LINKS, mixing.PRIOR_SEEN_LINKS
    first = np.concatenate([traits, mixing.PRIOR_TASTE, [0], *rules, np.zeros(N_EASE_FEATURES)])
    return Prior(np.pad(first[None], [(0, N_CONTEXTS - 1), (0, 0)]), PRIOR_PRECISIONS[:, None])


def fit_ranker(replays: list[Replay]) -> tuple[Weights, Check]:
    rng = np.random.default_rng(0)
    prior, by_replay = _prior(), [list(replay.wishes(rng)) for replay in replays]
    earlier = [pair for part in by_replay[:-1] for pair in part]
    among_all = fit_to_wishes([every for _, every in earlier], prior)
    unseen = [unseen for unseen, _ in earlier]
    weights = fit_to_wishes(unseen, prior, start=fit_to_wishes(unseen, prior))
    check = check_weights(weights, among_all, replays[-1]) if earlier else Check()

    unseen = [unseen for part in by_replay for unseen, _ in part]
    every = [every for part in by_replay for _, every in part]
    among_all = fit_weights([batch.choices() for batch in every], prior, start=among_all)
    weights = fit_to_wishes(unseen, prior, start=weights)
    weights[0, RATING_TRAIT] += RATING_LEAN
    taste_matters = np.interp(check.ease_over_counts, TASTE_MATTERS_BETWEEN, (0, 1))
    weights[:, -sum(SIZES[-2:]) :] *= 1 + taste_matters * (LINKS_BOOST - 1)
    weights[0, sum(SIZES[:3]) + STRONG_LASTING_LINK] += (1 - taste_matters) * NICHE_LEAN
    if check.has_lost:
        weights = RIVALS[check.best_rival]
    return Weights(calibrated(weights, unseen), among_all, _when_shown(replays)), check


def _when_shown(replays: list[Replay]) -> Floats:
    wishes = [batch for replay in replays for batch in replay.wishes_among_shown()]
    open_rate_alone = np.eye(1, sum(SIZES), OPEN_RATE_TRAIT)
    if sum(len(batch.contexts) for batch in wishes) < LEAST_CASES_OF_SHOWING:
        return open_rate_alone[:0]
    return fit_to_wishes(wishes, Prior(open_rate_alone, SHOWN_PRECISION))
