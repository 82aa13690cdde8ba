"""The ranker's features of an item for a user at a moment, for fitting and serving alike."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np

from app import times
from app.arrays import Floats, Ints, dot, unit
from app.data.history import History
from app.data.opinions import RatingScale
from app.models.quick.features import (
    HISTORY_LENGTH,
    LASTING,
    LATELY,
    N_RULE_FEATURES,
    N_TASTE_FEATURES,
    PADDING,
    Features,
    Statistics,
)
from app.models.ranker.crowd import N_TRAITS, OPEN_RATE_TRAIT, Crowd
from app.models.ranker.pool import OUTSIDE, Pool

EASE_FADINGS = (1, LASTING, LATELY)
N_EASE_FEATURES = 2 * len(EASE_FADINGS) + 1
# In this order: the crowd's traits, taste, likeness to what was passed over, rules and EASE.
SIZES = (N_TRAITS, N_TASTE_FEATURES, 1, N_RULE_FEATURES, N_EASE_FEATURES)
_PARTS = [slice(*edges) for edges in pairwise(accumulate(SIZES, initial=0))]
N_CONTEXTS = 8  # those of a situation, and the history's three leanings
LEANING_ITEMS, LEANING_PRIOR_ITEMS = 100, 2
LEAST_STRENGTH = 1e-3  # so that an item that was opened still counts as seen
# A break's length counts in steps of this factor, so that a list seldom changes with the clock.
BREAK_STEP, LONGEST_BREAK = 4, 256 * times.DAY


@dataclass(frozen=True)
class Situation:
    """A history at the moment of asking, with items numbered as in the quick model."""

    items: Ints  # newest first, without those that they have rejected
    strengths: Floats  # what each one's weight and rating make of it; 1 on average
    passed_over: Ints  # shown, and not opened
    context: Floats  # 1; a visit is under way; they are a stranger; the break; the history's length

    @property
    def is_mid_visit(self) -> bool:
        return bool(self.context[1])

    @classmethod
    def of(
        cls, history: History, moment: int, numbers: Ints, scale: RatingScale, visit_gap: int
    ) -> Self:
        openings, opinions = history.openings, history.opinions
        is_read = openings.items < len(numbers)
        if len(opinions.items):
            is_read &= ~np.isin(openings.items, scale.rejected(opinions))
        latest = is_read.nonzero()[0][::-1][:HISTORY_LENGTH]
        keys, strengths = openings.items[latest], np.sqrt(openings.weights[latest])
        if len(opinions.items):
            places = np.searchsorted(opinions.items, keys).clip(max=len(opinions.items) - 1)
            liking = (1 + scale.verdicts_of(opinions)[places]) / 2
            strengths = strengths * np.where(opinions.items[places] == keys, liking, 1)
        if len(keys):
            strengths = strengths / (strengths.sum() / len(keys))

        silence = int(moment - openings.times[-1]) if len(openings) else LONGEST_BREAK
        is_mid_visit = silence <= visit_gap
        days_away = min(max(silence, times.HOUR), LONGEST_BREAK) / times.DAY
        steps = math.log(days_away) // math.log(BREAK_STEP)
        away = 0 if is_mid_visit or len(keys) == 0 else steps / 5
        length = math.log1p(len(keys)) / 4 - 0.6 if len(keys) else 0
        passed_over = history.passed_over[0]
        return cls(
            items=numbers[keys],
            strengths=np.maximum(strengths, LEAST_STRENGTH),
            passed_over=numbers[passed_over[passed_over < len(numbers)]],
            # Each is scaled to run over about one unit, since their weights share one prior.
            context=np.array([1, is_mid_visit, len(keys) == 0, away, length], np.float32),
        )


class Logits(NamedTuple):
    """One situation's."""

    values: Floats  # (sets of weights, the pool's columns and then the items outside it)
    outside: Ints  # those that the history links to
    seen: Ints  # the columns of the history's own items
    probes: Floats  # (sets of weights, features) for any other item's Pool.rows()


@dataclass(frozen=True)
class RankingFeatures:
    """Of a batch of situations."""

    statistics: Statistics
    crowd: Crowd
    situations: Sequence[Situation]

    @cached_property
    def contexts(self) -> Floats:
        histories = self.quick.histories[:, :LEANING_ITEMS]
        is_real = histories != PADDING
        styles = self.crowd.styles.take(histories, axis=0, mode="clip")
        sums = (styles * is_real[:, :, None]).sum(axis=1)
        leanings = sums / (is_real.sum(axis=1, keepdims=True) + LEANING_PRIOR_ITEMS)
        return np.hstack([[one.context for one in self.situations], leanings], dtype=np.float32)

    @cached_property
    def quick(self) -> Features:
        shape = len(self.situations), max(1, *(len(one.items) for one in self.situations))
        histories, strengths = np.full(shape, PADDING), np.zeros(shape, np.float32)
        for row, situation in enumerate(self.situations):
            histories[row, : len(situation.items)] = situation.items
            strengths[row, : len(situation.items)] = situation.strengths
        return Features(self.statistics, histories, strengths)

    @cached_property
    def _passed_over(self) -> Floats:  # (situations, dimensions) their mean content
        contents = self.statistics.content_table
        sums = np.zeros((len(self.situations), contents.shape[1]), np.float32)
        for row, situation in enumerate(self.situations):
            if len(situation.passed_over):
                sums[row] = contents.take(situation.passed_over, 0, mode="clip").sum(0)
        return unit(sums)

    @cached_property
    def _ease(self) -> Floats:  # (situations, features, EASE's items + 1) the last column is 0
        owners, ages, items, strengths = self.quick.events
        places = self.crowd.ease_places(items[:, 0])
        counts = places < len(self.crowd.ease_items)
        used, columns = np.unique(places[counts], return_inverse=True)
        # An item counts once, with its greatest weight. The first sum is plain EASE.
        weights = np.zeros((len(self.situations), 1 + len(EASE_FADINGS), len(used)), np.float32)
        weights[owners[counts], 0, columns] = 1
        faded = (strengths * np.array(EASE_FADINGS) ** ages[:, None])[counts].astype(np.float32)
        np.maximum.at(weights[:, 1:].swapaxes(1, 2), (owners[counts], columns), faded)
        weights[:, 1:] /= np.sqrt(1 + weights[:, 1:].sum(axis=2, keepdims=True))
        flat_weights = weights.reshape(len(weights) * weights.shape[1], len(used))
        sums = (flat_weights @ self.crowd.ease_table[used]).reshape(*weights.shape[:2], -1)
        shares = np.append(self.statistics.shares[self.crowd.ease_items], np.float32(1))
        # The factors bring each to about the size of the rest. A sum saturates; a lift is by share.
        features = [
            np.log1p(np.maximum(sums[:, :1], 0) * 100),
            np.arcsinh(sums[:, 1:] * 30),
            np.arcsinh(sums[:, 1:] * (0.2 / shares)),
        ]
        return np.concatenate(features, axis=1)

    def of_items(self, items: Ints, totals: Floats) -> Floats:  # (situations, items, features)
        """`totals` are the quick features' for these items."""
        contents = self.statistics.content_table.take(items, axis=0, mode="clip")
        rows = np.arange(len(items))[:, None]
        parts = [
            self.crowd.traits.take(items, axis=0, mode="clip"),
            self.quick.taste(items),
            contents @ self._passed_over[:, :, None],
            self.quick.rules(items, totals),
            self._ease[rows, :, self.crowd.ease_places(items)],
        ]
        return np.concatenate(parts, axis=2)

    def logits(self, weights: Floats, pool: Pool, unopened_last: bool = True) -> Iterator[Logits]:
        """context · weights · of_items() for each situation, under each of a stack of weights."""
        mixes = (self.contexts[:, : weights.shape[1]] @ weights).swapaxes(0, 1)
        traits, taste, passed_over, rules, ease = (mixes[:, :, part] for part in _PARTS)
        by_taste = taste @ self.quick.probes
        by_taste[:, :, :-2] += passed_over * self._passed_over[:, None]
        parts = traits, by_taste, traits[:, :, OPEN_RATE_TRAIT, None], np.zeros_like(passed_over)
        probes = np.concatenate(parts, axis=2, dtype=np.float32)
        values = pool.products(probes.reshape(-1, probes.shape[2]), unopened_last)
        values = values.reshape(*probes.shape[:2], -1)
        values[:, :, : len(self.crowd.ease_items)] += (ease @ self._ease)[:, :, :-1]

        linked = self.quick.linked
        all_places = pool.places(linked.items)
        for row, (start, stop) in enumerate(pairwise(linked.offsets.tolist())):
            own, items, places = values[row], linked.items[start:stop], all_places[start:stop]
            outside = items[places == OUTSIDE]
            if len(outside):
                places[places == OUTSIDE] = own.shape[1] + np.arange(len(outside))
                rows = pool.rows(outside)
                own = np.hstack([own, [dot(rows, probe) for probe in probes[row]]])
            features = linked.features[:, start:stop]
            for logits, mix in zip(own, rules[row], strict=True):
                logits[places] += dot(features.T, mix)
            seen = places[items.searchsorted(self.situations[row].items)]
            yield Logits(own, outside, seen, probes[row])
