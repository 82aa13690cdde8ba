"""The quick model's features of an item for a history, for fitting and serving alike.

Items are numbered so that those with events come first. Histories are rows of items, newest first,
filled out with PADDING.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from app.arrays import Floats, Ints, dot, first_times, unit

PADDING = -1
HISTORY_LENGTH = 500
# How much of its weight an item keeps with each later event in the history, and how many events
# back links are followed at each of those paces. Further back, little weight is left.
LAST, LATELY, LASTING = 0.4, 0.85, 0.99
LAST_DEPTH, LATELY_DEPTH, LASTING_DEPTH = 6, 15, 60
LEANING_PRIOR_EVENTS = 3  # a short history's leanings are drawn to 0 as by this many typical items
LIFT_SCALES = (0.3, 10)  # between them, strong and faint links each get a slope
N_TASTE_FEATURES, N_RULE_FEATURES = 8, 15
STRONG_LASTING_LINK = 10  # the rule feature for items that the whole history lifts many times over


class Signal(NamedTuple):
    """Items that a history points to, and how strongly. One may be named several times."""

    items: Ints  # (histories, events, items that each event points to)
    amounts: Floats  # likewise; 0 in padding


@dataclass(frozen=True)
class Links:
    """Each item's strongest links to others. The last item has none."""

    offsets: Ints  # (items + 1,) where each item's links start
    items: Ints
    probabilities: Floats  # of the other item, given this one

    @cached_property
    def _most(self) -> int:
        return int(np.diff(self.offsets).max())

    def reach(self, sources: Signal) -> Signal:
        if self._most == 0:
            return Signal(sources.items, np.zeros_like(sources.amounts))
        weights = sources.amounts / (sources.amounts.sum(axis=1, keepdims=True) + 1e-9)
        rows = sources.items.clip(0, len(self.offsets) - 2)
        places = self.offsets[rows] + np.arange(self._most)
        weights = weights * (places < self.offsets[rows + 1])
        probabilities = self.probabilities.take(places, mode="clip")
        return Signal(self.items.take(places, mode="clip"), probabilities * weights)


@dataclass(frozen=True)
class Statistics:
    """What the log says about items, up to some moment.

    The last row of each array is a blank item, which stands for all that have no row.
    """

    shares: Floats  # (items with events + 1,) of all first openings
    traits: Floats  # (likewise, 2) how popular it is and has been lately, against a typical opening
    follows: Links
    together: Links
    contents: Floats  # (items in use + 1, dimensions) from supplied vectors and text

    @cached_property
    def content_table(self) -> Floats:
        return self.contents.astype(np.float32)


@dataclass(frozen=True)
class Features:
    """Of a batch of histories."""

    statistics: Statistics
    histories: Ints  # (histories, events)
    strengths: Floats | float = 1.0  # likewise: how much each event counts

    @cached_property
    def signals(self) -> list[Signal]:
        follows, together = self.statistics.follows, self.statistics.together
        return [
            self._recalled(LASTING),
            self._recalled(LATELY, LASTING_DEPTH),
            self._recalled(LAST, 1),
            follows.reach(self._recalled(LAST, LAST_DEPTH)),
            together.reach(self._recalled(LATELY, LATELY_DEPTH)),
            together.reach(self._without_repeats()._recalled(LASTING)),
        ]

    @cached_property
    def _amounts(self) -> Floats:
        return ((self.histories != PADDING) * self.strengths).astype(np.float32)

    def _recalled(self, kept: float, depth: int = HISTORY_LENGTH) -> Signal:
        amounts = self._amounts[:, :depth, None]
        fading = _fading(kept)[: amounts.shape[1], None]
        return Signal(self.histories[:, :depth, None], amounts * fading)

    def _without_repeats(self) -> "Features":
        histories = self.histories
        owners = np.arange(len(histories)).repeat(histories.shape[1])
        is_new = first_times(owners, histories.ravel()).reshape(histories.shape)
        cells = (
            np.arange(len(histories))[:, None],
            np.argsort(~is_new, axis=1, kind="stable")[:, :LASTING_DEPTH],
        )
        return Features(
            self.statistics, np.where(is_new, histories, PADDING)[cells], self._amounts[cells]
        )

    @cached_property
    def _experience(self) -> Floats:  # (histories, 1) about 1 at 20 events
        lengths = np.maximum((self.histories != PADDING).sum(axis=1, keepdims=True), 1)
        return np.log(lengths, dtype=np.float32) / 3

    @cached_property
    def _probes(self) -> tuple[Floats, Floats]:
        """taste feature = content probe · the item's content + trait probe · its traits

        Two are its likeness to the lasting and the latest content. The other six are each of its
        traits times each of the history's leanings: its own mean traits, and its length.
        """
        statistics, histories = self.statistics, self.histories
        weights = np.hstack([self._recalled(kept).amounts.mT for kept in (LASTING, LAST)])
        interests = unit(weights @ statistics.content_table.take(histories, axis=0, mode="clip"))
        mean_traits = (weights[:, :1] @ statistics.traits.take(histories, axis=0, mode="clip"))[
            :, 0
        ]
        mean_traits /= weights[:, 0].sum(axis=1, keepdims=True) + LEANING_PRIOR_EVENTS
        leanings = np.hstack([mean_traits, self._experience])

        shape = len(histories), N_TASTE_FEATURES
        content_probes = np.zeros((*shape, interests.shape[2]), np.float32)
        trait_probes = np.zeros((*shape, 2), np.float32)
        content_probes[:, :2] = interests
        trait_probes[:, 2::2, 0] = trait_probes[:, 3::2, 1] = leanings
        return content_probes, trait_probes

    def taste(self, items: Ints) -> Floats:  # (histories, candidates) -> (same, features)
        content_probes, trait_probes = self._probes
        contents = self.statistics.content_table.take(items, axis=0, mode="clip")
        traits = self.statistics.traits.take(items, axis=0, mode="clip")
        return contents @ content_probes.mT + traits @ trait_probes.mT

    def weighted_taste(self, weights: Floats, n_items: int, plus: Floats | float = 0) -> Floats:
        """taste() · weights + content · plus, of every item, for a batch of one."""
        totals = np.zeros(n_items, np.float32)
        tables = self.statistics.content_table, self.statistics.traits
        for table, probes, more in zip(tables, self._probes, (plus, 0), strict=True):
            products = dot(table, weights @ probes[0] + more)
            totals[: len(table) - 1] += products[:-1]
            totals[len(table) - 1 :] += products[-1]
        return totals

    def linked_items(self, n_items: int) -> Ints:
        """Those that any signal names. All others' rule features are 0."""
        is_named = np.zeros(n_items, bool)
        for signal in self.signals:
            is_named[signal.items[signal.amounts > 0]] = True
        return np.flatnonzero(is_named)

    def totals(self, items: Ints, n_items: int) -> Floats:  # (signals, histories, candidates)
        """Each signal's sum for each of each history's candidates."""
        rows = np.arange(len(items))[:, None] * n_items
        cells = rows + items % n_items
        places = np.zeros(len(items) * n_items, np.int32)  # by cell; 0 for no candidate
        places[cells] = np.arange(1, items.size + 1).reshape(items.shape)
        totals = np.zeros((len(self.signals), items.size + 1), np.float32)
        for total, signal in zip(totals, self.signals, strict=True):
            found = places.take(rows[:, None] + signal.items).ravel()
            total[:] = np.bincount(found, signal.amounts.ravel(), len(total))
        return totals.take(places[cells], axis=1)

    def rules(self, items: Ints, totals: Floats) -> Floats:  # (histories, candidates, features)
        """Whether they have opened the item, and how far their history lifts it above its share."""
        shares = self.statistics.shares.take(items, mode="clip")
        lasting, lately, is_last, *linked = totals
        seen = (lasting > 0).astype(np.float32)
        # The fives bring those features to about the size of the rest, which share one prior.
        repeats = [
            seen,
            seen * self._experience,
            seen * np.log(shares) / 5,
            np.log1p(5 * lasting),
            np.sqrt(lately),
            is_last,
        ]
        links = [np.log1p(scale * total / shares) for total in linked for scale in LIFT_SCALES]
        seen_links = [link * seen for link in links[:: len(LIFT_SCALES)]]
        return np.stack([*repeats, *links, *seen_links], axis=-1)


@cache
def _fading(kept: float) -> Floats:
    weights = kept ** np.arange(HISTORY_LENGTH)
    return np.where(weights > 1e-12, weights, 0).astype(np.float32)


def histories_before(items: Ints, stops: Ints, lengths: Ints) -> Ints:
    """The `lengths` items before each of the places `stops`, as far back as the model reads."""
    ages = np.arange(np.clip(lengths.max(), 1, HISTORY_LENGTH))
    earlier = items[(stops[:, None] - 1 - ages).clip(min=0)]
    return np.where(ages < lengths[:, None], earlier, PADDING)
