"""Checks fitted weights against the plain rivals, on cases that they were not fitted on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from app.arrays import Floats
from app.models.interface import LIST_LENGTH
from app.models.ranker.crowd import HALF_LIVES
from app.models.ranker.features import N_CONTEXTS, SIZES, Logits, RankingFeatures
from app.models.ranker.pool import Pool
from app.models.ranker.replay import Case, Replay

BATCH_CASES, BATCH_CELLS = 16, 2**21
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
    pool = Pool.of(replay.statistics, replay.crowd, head=np.flatnonzero(replay.crowd.is_known))
    weights, n_known = np.array([among_all, among_unseen, *RIVALS.values()]), len(pool.head)
    gains, hits, is_return = [], [], []
    for case, scored in _scored(cases, weights, pool):
        with_repeats, logits = scored.values[0, :n_known], scored.values[1:, :n_known]
        wanted = pool.places(case.wanted)
        lifts = log_softmax(with_repeats)[wanted] + np.log(n_known)
        gains.append(lifts @ case.worths / (case.worths.sum() or 1))
        if len(unseen := wanted[case.unseen_worths > 0]):
            logits[:, scored.seen[scored.seen < n_known]] = -np.inf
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


def _scored(cases: list[Case], weights: Floats, pool: Pool) -> Iterator[tuple[Case, Logits]]:
    size = int(np.clip(BATCH_CELLS // (len(weights) * len(pool.head)), 1, BATCH_CASES))
    for start in range(0, len(cases), size):
        batch = cases[start : start + size]
        features = RankingFeatures(pool.statistics, pool.crowd, [case.situation for case in batch])
        yield from zip(batch, features.logits(weights, pool), strict=True)
