"""The ranker's features of an item for a user at a moment, for fitting and serving alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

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

EASE_FADINGS = (1, LASTING, LATELY)
N_EASE_FEATURES = 2 * len(EASE_FADINGS) + 1
# In this order: the crowd's traits, taste, likeness to what was passed over, rules and EASE.
SIZES = (N_TRAITS, N_TASTE_FEATURES, 1, N_RULE_FEATURES, N_EASE_FEATURES)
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
        is_read = (openings.items < len(numbers)) & ~np.isin(
            openings.items, scale.rejected(opinions)
        )
        latest = np.flatnonzero(is_read)[::-1][:HISTORY_LENGTH]
        keys, strengths = openings.items[latest], np.sqrt(openings.weights[latest])
        if len(opinions.items):
            places = np.searchsorted(opinions.items, keys).clip(max=len(opinions.items) - 1)
            liking = (1 + scale.verdicts_of(opinions)[places]) / 2
            strengths = strengths * np.where(opinions.items[places] == keys, liking, 1)
        if len(keys):
            strengths = strengths / strengths.mean()

        silence = moment - openings.times[-1] if len(openings) else LONGEST_BREAK
        is_mid_visit = silence <= visit_gap
        days_away = np.clip(silence, times.HOUR, LONGEST_BREAK) / times.DAY
        steps = np.log(days_away) // np.log(BREAK_STEP)
        away = 0 if is_mid_visit or len(keys) == 0 else steps / 5
        length = np.log1p(len(keys)) / 4 - 0.6 if len(keys) else 0
        passed_over = history.passed_over[0]
        return cls(
            items=numbers[keys],
            strengths=strengths.clip(min=LEAST_STRENGTH),
            passed_over=numbers[passed_over[passed_over < len(numbers)]],
            # Each is scaled to run over about one unit, since their weights share one prior.
            context=np.array([1, is_mid_visit, len(keys) == 0, away, length], np.float32),
        )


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
        sums = [contents.take(one.passed_over, 0, mode="clip").sum(0) for one in self.situations]
        return unit(np.array(sums))

    @cached_property
    def _ease(self) -> Floats:  # (situations, EASE's items + 1, features) the last row is 0
        histories, strengths = self.quick.histories, self.quick.strengths
        places, n_chosen = self.crowd.ease_places(histories), len(self.crowd.ease_items)
        ages = np.arange(histories.shape[1])
        # An item counts once, with its greatest weight. The first sum is plain EASE.
        weights = np.zeros((1 + len(EASE_FADINGS), len(histories), n_chosen + 1), np.float32)
        cells = np.arange(len(histories))[:, None], places
        weights[0][cells] = 1
        for table, kept in zip(weights[1:], EASE_FADINGS, strict=True):
            np.maximum.at(table, cells, (strengths * kept**ages).astype(np.float32))
        weights = weights[:, :, :-1]
        used = np.flatnonzero(weights[0].any(axis=0))
        sums = weights[:, :, used] @ self.crowd.ease_table[used]
        means = sums / np.sqrt(1 + weights.sum(axis=2, keepdims=True))
        shares = self.statistics.shares[self.crowd.ease_items]
        # The factors bring each to about the size of the rest. A sum saturates; a lift is by share.
        features = [
            np.log1p(sums[0].clip(min=0) * 100),
            *np.arcsinh(means[1:] * 30),
            *np.arcsinh(means[1:] / shares / 5),
        ]
        return np.pad(np.stack(features, axis=2), [(0, 0), (0, 1), (0, 0)])

    def of_items(self, items: Ints, totals: Floats) -> Floats:  # (situations, items, features)
        """`totals` are the quick features' for these items."""
        contents = self.statistics.content_table.take(items, axis=0, mode="clip")
        rows = np.arange(len(items))[:, None]
        parts = [
            self.crowd.traits.take(items, axis=0, mode="clip"),
            self.quick.taste(items),
            contents @ self._passed_over[:, :, None],
            self.quick.rules(items, totals),
            self._ease[rows, self.crowd.ease_places(items)],
        ]
        return np.concatenate(parts, axis=2)

    @cached_property
    def _linked(self) -> tuple[Ints, Floats]:
        """For a batch of one: the items whose rule features are not all 0, and those features."""
        quick = self.quick
        n_items = max(len(self.crowd.traits), quick.histories.max() + 1)
        items = quick.linked_items(n_items)[None]
        return items[0], quick.rules(items, quick.totals(items, n_items))[0]

    def logits(self, weights: Floats, n_items: int, unopened_last: bool = True) -> Floats:
        """context · weights · of_items() of every item, for a batch of one."""
        quick = self.quick
        traits, taste, passed_over, rules, ease = np.split(
            self.contexts[0, : len(weights)] @ weights, np.cumsum(SIZES)[:-1]
        )
        appeal = dot(self.crowd.traits, traits)
        # No replay weighs an item with no events, so the weights say nothing about one.
        logits = np.full(n_items, appeal.min() if unopened_last else np.median(appeal))
        logits[: len(appeal) - 1] = appeal[:-1]
        logits[self.crowd.ignored_items] += traits[OPEN_RATE_TRAIT] * self.crowd.ignored_rates
        logits += quick.weighted_taste(taste, n_items, plus=passed_over * self._passed_over[0])
        logits[self._linked[0]] += dot(self._linked[1], rules)
        logits[self.crowd.ease_items] += dot(self._ease[0, :-1], ease)
        return logits
