"""The quick next-item model: a few signals, mixed by weights fitted on the log's latest events.

    logit(item) = appeal(item) + likeness of its content to the history + rules(history, item)

Appeal is popularity at several time scales. The rules cover only the items that the history links
to: its own, those that tend to follow them, and those that tend to share users with them.
"""

from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Ints, dot, unit

HISTORY_LENGTH, LINKED_HISTORY = 500, 60
# How much of its weight an item keeps with each later event in the history.
LAST, LATELY, LASTING = 0.4, 0.85, 0.99
N_SIGNALS = 6


@dataclass(frozen=True)
class Links:
    """Each item's strongest links to others."""

    items: Ints  # (items, links)
    chances: Floats  # (items, links) of the other item, given this one; 0 in padding

    def reach(self, history: Ints, weights: Floats, n_items: int) -> Floats:  # (items,)
        chances = self.chances[history] * (weights / weights.sum())[:, None]
        return np.bincount(self.items[history].ravel(), chances.ravel(), n_items).astype(np.float32)


@dataclass(frozen=True)
class Statistics:
    """What the log says about items, up to some moment."""

    shares: Floats  # (items,) of all openings
    follows: Links
    together: Links
    contents: Floats  # (items, dimensions) from supplied vectors and text; unit length or zero
    traits: Floats  # (items, 2) how popular it is and has been lately, against a typical opening

    def signals(self, history: Ints) -> Floats:  # history: newest first. Result: (signals, items)
        n_items, ages = len(self.shares), np.arange(len(history))
        latest = history[:LINKED_HISTORY]
        distinct = history[np.sort(np.unique(history, return_index=True)[1])][:LINKED_HISTORY]
        return np.array(
            [
                np.bincount(history, LASTING**ages, n_items),
                np.bincount(latest, LATELY ** ages[: len(latest)], n_items),
                np.bincount(latest[:1], minlength=n_items),
                self.follows.reach(latest[:6], LAST ** ages[: len(latest[:6])], n_items),
                self.together.reach(latest[:15], LATELY ** ages[: len(latest[:15])], n_items),
                self.together.reach(distinct, LASTING ** ages[: len(distinct)], n_items),
            ],
            np.float32,
        )

    def interests(self, history: Ints) -> tuple[Floats, Floats]:
        """Lasting and latest content (2, dimensions), and the user's leanings (3,)."""
        weights = np.array([[LASTING], [LAST]], np.float32) ** np.arange(
            len(history), dtype=np.float32
        )
        leanings = weights[0] @ self.traits[history] / (weights[0].sum() + 3)
        return unit(weights @ self.contents[history]), np.append(leanings, np.log(len(history)) / 3)


def rule_features(signals: Floats, shares: Floats, history_length: Ints | int) -> Floats:
    """(..., features) from signals (signals, ...). All are 0 for an item that nothing links to."""
    lasting, lately, is_last, *linked = signals
    seen, lifts = (lasting > 0).astype(np.float32), [chance / shares for chance in linked]
    experience = np.log(history_length, dtype=np.float32) / 3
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
            interests, leanings = statistics.interests(history)
            logits[:n_known] += dot(statistics.contents, self.interest_weights @ interests)
            logits[:n_known] += dot(
                statistics.traits, (leanings @ self.trait_weights).astype(np.float32)
            )
            signals = statistics.signals(history)
            linked = np.flatnonzero(signals.sum(axis=0))
            features = rule_features(signals[:, linked], statistics.shares[linked], len(history))
            logits[linked] += dot(features, self.rule_weights)
        logits -= logits.max(initial=-np.inf)
        return logits - np.log(np.exp(logits).sum() or 1)
