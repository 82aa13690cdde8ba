"""Checks fitted weights against the plain rivals, on cases that they were not fitted on."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from app.arrays import Floats, padded
from app.models.ranker.crowd import HALF_LIVES
from app.models.ranker.features import N_CONTEXTS, SIZES, RankingFeatures
from app.models.ranker.replay import Replay

LIST_LENGTH = 10
LEAST_CASES, MOST_CASES = 50, 1_000
# The best of several rivals is a little ahead by luck alone.
CLEAR_STANDARD_ERRORS = 2
# Picks count as unpredictable if the ranker gains fewer nats than this over a blind guess.
LEAST_GAIN = 0.02


def _plain(half_life: float, weight: float = 1, ease: float = 0) -> Floats:
    weights = np.zeros((N_CONTEXTS, sum(SIZES)), np.float32)
    weights[0, HALF_LIVES.index(half_life)], weights[0, -SIZES[-1]] = weight, ease
    return weights


# Each is the ranker with all its weight on one feature.
RIVALS = {
    "popular": _plain(np.inf),
    "trending over a day": _plain(1),
    "trending over a week": _plain(7),
    "trending over a month": _plain(30),
    "EASE": _plain(7, weight=0.01, ease=1),
}


@dataclass(frozen=True)
class Check:
    cases: int = 0  # none, where the log is too short to tell
    hits: float = 0.0  # the share of cases with a hit among 10 unseen items
    best_rival: str = ""
    rival_hits: float = 0.0
    trending_hits: float = -1.0  # at its best half-life; below 0 if it was not measured
    has_lost: bool = False
    is_predictable: bool = True
    ease_over_counts: float = 1.0  # its hits after a break, over those of the best other rival


def check_weights(among_unseen: Floats, among_all: Floats, replay: Replay) -> Check:
    cases = sorted(replay.cases, key=lambda case: case.lot)[:MOST_CASES]
    if len(cases) < LEAST_CASES:
        return Check()
    n_items = max(len(replay.statistics.contents), replay.crowd.ignored_items.max(initial=0) + 1)
    is_known = padded(replay.crowd.is_known, n_items, False)
    gains, hits, is_return = [], [], []
    for case in cases:
        features = RankingFeatures(replay.statistics, replay.crowd, [case.situation])
        logits = np.array(
            [features.logits(one, len(is_known)) for one in (among_unseen, *RIVALS.values())]
        )
        logits[:, ~is_known] = -np.inf
        with_repeats = np.where(is_known, features.logits(among_all, len(is_known)), -np.inf)
        lifts = log_softmax(with_repeats)[case.wanted] + np.log(is_known.sum())
        gains.append(lifts @ case.worths / (case.worths.sum() or 1))
        if len(unseen := case.wanted[case.unseen_worths > 0]):
            logits[:, case.situation.items] = -np.inf
            best_wanted = logits[:, unseen].max(axis=1, keepdims=True)
            hits.append((logits >= best_wanted).sum(axis=1) <= LIST_LENGTH)
            is_return.append(not case.situation.is_mid_visit)
    is_predictable = bool(np.mean(gains) > LEAST_GAIN)
    if len(hits) < LEAST_CASES:
        return Check(is_predictable=is_predictable)

    ours, *theirs = np.array(hits, float).T
    best = int(np.argmax(np.sum(theirs, axis=1)))
    leads = ours - theirs[best]
    *by_counts, by_ease = np.array(theirs)[:, is_return].sum(axis=1)
    return Check(
        cases=len(hits),
        hits=float(ours.mean()),
        best_rival=list(RIVALS)[best],
        rival_hits=float(theirs[best].mean()),
        trending_hits=max(
            float(its.mean())
            for name, its in zip(RIVALS, theirs, strict=True)
            if "trending" in name
        ),
        has_lost=bool(leads.mean() < -CLEAR_STANDARD_ERRORS * leads.std() / np.sqrt(len(leads))),
        is_predictable=is_predictable,
        ease_over_counts=float((by_ease + 1) / (max(by_counts) + 1)),
    )
