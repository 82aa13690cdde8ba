"""The quick next-item model: a few signals, mixed by weights fitted on the log's latest events.

    logit(item) = appeal(item) + weights · taste(history, item) + weights · rules(history, item)

Appeal is popularity at several time scales. The rules cover only the items that the history links
to: its own, those that tend to follow them, and those that tend to share users with them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from app import times
from app.arrays import Floats, Ints, dot
from app.data.catalogue import Catalogue
from app.data.openings import Openings
from app.data.splits import latest
from app.data.users import UserState
from app.models.corpus import Corpus
from app.models.interface import Model, Models
from app.models.quick.features import Features, Statistics, histories_before
from app.models.quick.mixing import fit_mix

MOST_EVENTS = 3_000_000  # the latest ones
FRESH_FOR = times.DAY  # an item published this lately may have no events only because it is new


@dataclass(frozen=True)
class QuickModel(Model):
    NAME, FORMAT = "quick", 1

    item_keys: Ints  # of the items in use, in the order that the statistics number them
    n_items: int  # in the catalogue at the fit
    statistics: Statistics
    appeal: Floats  # (items with events + 1,) the last for those with none
    fresh_keys: Ints
    newcomer_appeal: float  # of a fresh item, or one that came after the fit
    taste_weights: Floats
    rule_weights: Floats

    @classmethod
    def fit(cls, corpus: Corpus, models: Models) -> Self:
        items, catalogue, visits = corpus.items, corpus.catalogue, corpus.shared_log.visits
        openings = Openings.of(latest(visits, MOST_EVENTS))
        is_opened = np.isin(items.keys, openings.items)
        order = np.argsort(~is_opened, kind="stable")
        numbers = np.searchsorted(items.keys[is_opened], openings.items)
        contents = np.pad(items.contents()[order], [(0, 1), (0, 0)]).astype(np.float16)
        mix = fit_mix(replace(openings, items=numbers), contents)

        unopened = items.keys[~np.isin(items.keys, visits.items)]
        present = min(visits.newest, corpus.now)  # an event may be dated ahead
        is_fresh = catalogue.published_at[unopened] > max(present - FRESH_FOR, 0)
        return cls(
            item_keys=items.keys[order],
            n_items=len(catalogue),
            statistics=mix.statistics,
            appeal=mix.appeal,
            fresh_keys=unopened[is_fresh],
            newcomer_appeal=mix.newcomer_appeal,
            taste_weights=mix.taste_weights,
            rule_weights=mix.rule_weights,
        )

    def scores(self, user: UserState, catalogue: Catalogue, models: Models) -> Floats:
        return self.log_probabilities(user.history.openings.items, len(catalogue))

    def log_probabilities(self, history: Ints, n_items: int) -> Floats:  # history: oldest first
        """Of each item being the next one opened."""
        numbers = self.numbers(n_items)
        logits = np.full(n_items, self.newcomer_appeal, np.float32)
        logits[: self.n_items] = self._appeal_by_number
        history = numbers[history[history < n_items]]
        if len(history):
            length = np.array([len(history)])
            features = Features(self.statistics, histories_before(history, length, length))
            logits[: self.n_items] += features.weighted_taste(self.taste_weights, self.n_items)
            logits[features.linked.items] += dot(features.linked.features.T, self.rule_weights)
        logits -= logits.max(initial=-np.inf)
        return logits[numbers] - np.log(np.exp(logits).sum() or 1)

    def numbers(self, n_items: int) -> Ints:
        """Each item's number in the statistics, by key. Those with events come first."""
        numbers = self._longest[0]
        if len(numbers) < n_items:
            numbers = self._longest[0] = np.append(numbers, np.arange(len(numbers), n_items))
        return numbers[: max(n_items, self.n_items)]

    def keys(self, numbers: Ints) -> Ints:
        if self.n_items == 0:
            return numbers
        return np.where(numbers < self.n_items, self._keys.take(numbers, mode="clip"), numbers)

    @cached_property
    def _longest(self) -> list[Ints]:
        """The numbers of the largest catalogue met, since a list must not pay to copy them."""
        return [self._numbers]

    @cached_property
    def _keys(self) -> Ints:
        """By number: those in use as the statistics number them, and then the rest."""
        return np.append(self.item_keys, np.delete(np.arange(self.n_items), self.item_keys))

    @cached_property
    def _numbers(self) -> Ints:
        numbers = np.empty_like(self._keys)
        numbers[self._keys] = np.arange(self.n_items)
        return numbers

    @cached_property
    def _appeal_by_number(self) -> Floats:
        appeal = self.appeal.take(np.arange(self.n_items), mode="clip")
        appeal[self._numbers[self.fresh_keys]] = self.newcomer_appeal
        return appeal
