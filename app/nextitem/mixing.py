"""Fits the quick model's weights by replaying the log's latest events.

The log is cut at a few moments. Statistics from before each cut predict events after it, so the
weights learn how fast this catalogue goes stale, and no event helps to predict itself.
"""

from itertools import pairwise

import numpy as np
from scipy.special import logsumexp, softmax

from app.arrays import Floats, Ints, dot
from app.nextitem.quick import HISTORY_LENGTH, N_SIGNALS, QuickModel, rule_features
from app.nextitem.statistics import Openings, appeal_features, count_statistics

CUTS = (0.85, 0.9, 0.95)  # shares of the log
TARGETS_PER_CUT, RIVALS = 2_000, 80
# Where the weights start, and stay if the log is too short to move them.
USUAL_APPEAL = [0.4, 0.4, 0.2] + [0] * 13
USUAL_INTEREST = [1.5, 0.5] + [0] * 6
USUAL_RULES = [0, 0, 0, 0, 0, 0, 0.3, 0.1, 0.2, 0.1, 0.4, 0.1, 0, 0, 0]
PULL_TO_USUAL = 8.0


def fit_quick(openings: Openings, contents: Floats, is_fresh: Ints) -> QuickModel:
    """`is_fresh` picks the items that have no events only because they have just come."""
    rng, usual = np.random.default_rng(0), np.array(USUAL_APPEAL + USUAL_INTEREST + USUAL_RULES)
    cuts = [int(share * len(openings)) for share in (*CUTS, 1)]
    replays = [_replay(openings, *span, contents, rng) for span in pairwise(cuts)]
    features, offsets = map(np.concatenate, zip(*replays, strict=True))
    weights = _fit_choices(features, offsets, usual).astype(np.float32)
    by_appeal, by_interest, by_trait, by_rule = np.split(
        weights, np.cumsum([len(USUAL_APPEAL), 2, 6])
    )

    counted = appeal_features(openings, len(openings), len(contents))
    appeal = dot(counted, by_appeal)
    # The replay never weighs an item with no events, so the weights say nothing about one.
    opened = np.bincount(openings.items, minlength=len(appeal)) > 0
    if opened.any():
        newcomer = min(appeal[-1], np.median(appeal[openings.items[-10_000:]]))
        appeal[~opened] = appeal[opened].min()
        appeal[-1] = appeal[is_fresh] = newcomer
    statistics = count_statistics(openings, len(openings), counted, contents)
    return QuickModel(
        statistics, appeal[:-1], float(appeal[-1]), by_interest, by_trait.reshape(3, 2), by_rule
    )


def _targets(
    openings: Openings, start: int, stop: int, known: Ints, rng: np.random.Generator
) -> Ints:
    """Events between the cuts whose item was known at the first, with all users counting alike."""
    later = (openings.ticks >= start) & (openings.ticks < stop)
    events = np.flatnonzero(later & np.isin(openings.items, known))
    events = events[np.argsort(openings.ticks[events], kind="stable")]
    users = openings.users[events]
    priorities = rng.standard_exponential(len(events)) * np.bincount(users)[users]
    return events[np.argsort(priorities)[:TARGETS_PER_CUT]]


def _replay(
    openings: Openings, start: int, stop: int, contents: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Features (targets, 1 + rivals, features), the target first, and offsets to their logits.

    Rivals are sampled by a rough guess at their chance, and the offsets undo that.
    """
    known = np.unique(openings.items[openings.ticks < start])
    targets = _targets(openings, start, stop, known, rng)
    appeal = appeal_features(openings, start, len(contents))[:-1]
    statistics = count_statistics(openings, start, appeal, contents)
    guess = np.zeros(len(contents))
    if len(known):
        guess[known] = softmax(appeal[known][:, [0, 2, 4]], axis=0).mean(axis=1) + 0.3 / len(known)

    shape = len(targets), 1 + RIVALS
    items, offsets = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
    signals = np.zeros((N_SIGNALS, *shape), np.float32)
    lengths = np.ones((len(targets), 1), np.int64)
    likeness, leanings = np.zeros((*shape, 2), np.float32), np.zeros((len(targets), 3), np.float32)
    for row, target in enumerate(targets):
        first = max(openings.offsets[openings.users[target]], target - HISTORY_LENGTH)
        history, chances = openings.items[first:target][::-1], guess
        if len(history):
            own = statistics.signals(history)
            chances = guess + (0.25 / (own.sum(axis=1) + 1e-9)) @ own
        line = chances.cumsum()
        rivals = np.searchsorted(line, (np.arange(RIVALS) + rng.random()) * (line[-1] / RIVALS))
        items[row, 0], items[row, 1:] = openings.items[target], rivals
        offsets[row, 1:] = np.log(line[-1] / (RIVALS * chances[rivals]))
        if len(history):
            signals[:, row], lengths[row] = own[:, items[row]], len(history)
            interests, leanings[row] = statistics.interests(history)
            likeness[row] = contents[items[row]] @ interests.T
    offsets[:, 1:][items[:, 1:] == items[:, :1]] = -np.inf
    rules = rule_features(signals, statistics.shares[items], lengths)
    matches = (leanings[:, None, :, None] * statistics.traits[items][:, :, None]).reshape(*shape, 6)
    return np.concatenate([appeal[items], likeness, matches, rules], axis=2), offsets


def _fit_choices(features: Floats, offsets: Floats, usual: Floats) -> Floats:
    """Newton's method on the softmax loss of choosing the first of each row's candidates."""
    features = features - features[:, :1]
    flat = features.reshape(-1, len(usual))

    def logits_of(weights: Floats) -> Floats:
        return (flat @ weights.astype(np.float32)).reshape(offsets.shape) + offsets

    def loss(weights: Floats) -> float:
        misses = logsumexp(logits_of(weights), axis=1).sum(dtype=np.float64)
        return misses + PULL_TO_USUAL * ((weights - usual) ** 2).sum() / 2

    weights, current = usual, loss(usual)
    for _ in range(25 if len(features) else 0):
        chances = softmax(logits_of(weights), axis=1)
        means = (chances[:, None] @ features)[:, 0]
        scaled = flat * np.sqrt(chances).reshape(-1, 1)
        curvature = scaled.T @ scaled - means.T @ means + PULL_TO_USUAL * np.eye(len(usual))
        gradient = means.sum(axis=0, dtype=np.float64) + PULL_TO_USUAL * (weights - usual)
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < 0.2:
            break
        while (reached := loss(weights - step)) > current and np.abs(step).max() > 1e-4:
            step /= 2
        weights, current = weights - step, reached
    return weights
