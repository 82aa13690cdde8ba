"""The quick next-item model: a few signals, mixed by weights fitted on the log's latest events.

    logit(item) = appeal(item) + likeness of its content to the history + rules(history, item)

Appeal is popularity at several time scales. The rules cover only the items that the history links
to: its own, those that tend to follow them, and those that tend to share users with them.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from app.arrays import Floats, Ints, dot, first_times, unit

HISTORY_LENGTH, LINKED_HISTORY = 500, 60
# How much of its weight an item keeps with each later event in the history.
LAST, LATELY, LASTING = 0.4, 0.85, 0.99
PADDING = -1


class Signal(NamedTuple):
    """Items that a history points to, and how strongly. One may be named several times."""

    items: Ints  # (histories, events, items that each event points to)
    amounts: Floats  # likewise; 0 in padding


@cache
def _fading(kept: float) -> Floats:
    weights = kept ** np.arange(HISTORY_LENGTH)
    return np.where(weights > 1e-12, weights, 0).astype(np.float32)


def _recalled(histories: Ints, kept: float, depth: int = HISTORY_LENGTH) -> Signal:
    items = histories[:, :depth, None]
    return Signal(items, (items != PADDING) * _fading(kept)[: items.shape[1], None])


def _without_repeats(histories: Ints) -> Ints:
    owners = np.arange(len(histories)).repeat(histories.shape[1])
    is_new = first_times(owners, histories.ravel()).reshape(histories.shape)
    places = np.argsort(~is_new, axis=1, kind="stable")[:, :LINKED_HISTORY]
    return np.where(is_new, histories, PADDING)[np.arange(len(histories))[:, None], places]


@dataclass(frozen=True)
class Links:
    """Each item's strongest links to others."""

    items: Ints  # (items, links)
    chances: Floats  # (items, links) of the other item, given this one; 0 in padding

    def reach(self, sources: Signal) -> Signal:
        weights = sources.amounts / (sources.amounts.sum(axis=1, keepdims=True) + 1e-9)
        rows = sources.items[:, :, 0]
        return Signal(self.items.take(rows, axis=0), self.chances.take(rows, axis=0) * weights)


@dataclass(frozen=True)
class Statistics:
    """What the log says about items, up to some moment.

    Histories are rows of items, newest first, filled out with PADDING.
    """

    shares: Floats  # (items,) of all openings
    follows: Links
    together: Links
    contents: Floats  # (items, dimensions) from supplied vectors and text; unit length or zero
    traits: Floats  # (items, 2) how popular it is and has been lately, against a typical opening

    def signals(self, histories: Ints) -> list[Signal]:
        return [
            _recalled(histories, LASTING),
            _recalled(histories, LATELY, LINKED_HISTORY),
            _recalled(histories, LAST, 1),
            self.follows.reach(_recalled(histories, LAST, 6)),
            self.together.reach(_recalled(histories, LATELY, 15)),
            self.together.reach(_recalled(_without_repeats(histories), LASTING)),
        ]

    def interests(self, histories: Ints) -> tuple[Floats, Floats]:
        """Lasting and latest content (histories, 2, dimensions), and leanings (histories, 3)."""
        weights = np.hstack([_recalled(histories, kept).amounts.mT for kept in (LASTING, LAST)])
        traits = (weights[:, :1] @ self.traits[histories])[:, 0]
        traits /= weights[:, 0].sum(axis=1, keepdims=True) + 3
        lengths = np.maximum((histories != PADDING).sum(axis=1, keepdims=True), 1)
        leanings = np.hstack([traits, np.log(lengths, dtype=np.float32) / 3])
        return unit(weights @ self.contents.take(histories, axis=0)), leanings


def rule_features(signals: Floats, shares: Floats, leanings: Floats) -> Floats:
    """(histories, items, features) from each signal's totals (signals, histories, items).

    All are 0 for an item that nothing links to.
    """
    lasting, lately, is_last, *linked = signals
    seen, lifts = (lasting > 0).astype(np.float32), [chance / shares for chance in linked]
    experience = leanings[:, -1:]
    own = [
        seen,
        seen * experience,
        seen * np.log(shares) / 5,
        np.log1p(5 * lasting),
        np.sqrt(lately),
        is_last,
    ]
    links = [np.log1p(scale * lift) for lift in lifts for scale in (0.3, 10)]
    return np.stack([*own, *links, *(link * seen for link in links[::2])], axis=-1)


def _totals(signals: list[Signal], n_items: int) -> tuple[Ints, Floats]:
    """The items that one history's signals name, and the totals (signals, 1, items) of each."""
    named = [signal.items.ravel().astype(np.intp) for signal in signals]
    is_named, places = np.zeros(n_items, bool), np.empty(n_items, np.intp)
    is_named[np.concatenate(named)] = True
    linked = np.flatnonzero(is_named)
    places[linked] = np.arange(len(linked))
    totals = [
        np.bincount(places[items], signal.amounts.ravel(), len(linked))
        for items, signal in zip(named, signals, strict=True)
    ]
    return linked, np.array(totals, np.float32)[:, None]


@dataclass(frozen=True)
class QuickModel:
    statistics: Statistics
    appeal: Floats  # (items,)
    newcomer_appeal: float  # of an item that came after the fit
    interest_weights: Floats  # (2,)
    trait_weights: Floats  # (leanings, traits)
    rule_weights: Floats  # (features,)

    def log_chances(self, history: Ints, n_items: int) -> Floats:  # history: oldest first
        """Each item's log-probability of being the next one opened."""
        statistics, n_known = self.statistics, len(self.appeal)
        logits = np.full(n_items, self.newcomer_appeal, np.float32)
        logits[:n_known] = self.appeal
        history = history[history < n_known][::-1][:HISTORY_LENGTH]
        if len(history):
            [interests], leanings = statistics.interests(history[None])
            logits[:n_known] += dot(statistics.contents, self.interest_weights @ interests)
            logits[:n_known] += dot(statistics.traits, leanings[0] @ self.trait_weights)
            linked, totals = _totals(statistics.signals(history[None]), n_known)
            [features] = rule_features(totals, statistics.shares[linked], leanings)
            logits[linked] += dot(features, self.rule_weights)
        logits -= logits.max(initial=-np.inf)
        return logits - np.log(np.exp(logits).sum() or 1)
