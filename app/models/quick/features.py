"""The quick model's features of an item for a history, for fitting and serving alike.

Items are numbered so that those with events come first. Histories are rows of items, newest first,
filled out with PADDING.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from app.arrays import Floats, Ints, distinct_with_places, dot, first_times, padded, unit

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

    owners: Ints  # (events,) the history that each is in
    ages: Ints  # (events,) its place there
    items: Ints  # (events, items that each event points to)
    amounts: Floats  # likewise; 0 in padding


class Linked(NamedTuple):
    """The items that a batch's signals name, by history. All others' rule features are 0."""

    offsets: Ints  # (histories + 1,)
    items: Ints
    features: Floats  # (rule features, items)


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
            return sources._replace(amounts=np.zeros_like(sources.amounts))
        sums = np.bincount(sources.owners, sources.amounts[:, 0]).astype(np.float32)
        weights = sources.amounts / (sums[sources.owners, None] + 1e-9)
        rows = np.minimum(sources.items, len(self.offsets) - 2)
        places = self.offsets[rows] + np.arange(self._most)
        weights = weights * (places < self.offsets[rows + 1])
        amounts = self.probabilities.take(places, mode="clip") * weights
        return sources._replace(items=self.items.take(places, mode="clip"), amounts=amounts)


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
        owners, _, items, amounts = self.events
        is_new = first_times(owners, items[:, 0])
        new_owners = owners[is_new]
        new_ages = np.arange(len(new_owners)) - new_owners.searchsorted(new_owners)
        without_repeats = Signal(new_owners, new_ages, items[is_new], amounts[is_new])
        return [
            _recalled(self.events, LASTING),
            _recalled(self.events, LATELY, LASTING_DEPTH),
            _recalled(self.events, LAST, 1),
            follows.reach(_recalled(self.events, LAST, LAST_DEPTH)),
            together.reach(_recalled(self.events, LATELY, LATELY_DEPTH)),
            together.reach(_recalled(without_repeats, LASTING, LASTING_DEPTH)),
        ]

    @cached_property
    def _amounts(self) -> Floats:
        return ((self.histories != PADDING) * self.strengths).astype(np.float32)

    @cached_property
    def events(self) -> Signal:
        owners, ages = np.nonzero(self.histories != PADDING)
        cells = owners, ages, None
        return Signal(owners, ages, self.histories[cells], self._amounts[cells])

    @cached_property
    def _experience(self) -> Floats:  # (histories, 1) about 1 at 20 events
        lengths = np.maximum((self.histories != PADDING).sum(axis=1, keepdims=True), 1)
        return np.log(lengths, dtype=np.float32) / 3

    @cached_property
    def _interests(self) -> tuple[Floats, Floats]:
        """The lasting and the latest content, and the history's mean traits and length."""
        statistics, histories = self.statistics, self.histories
        fadings = np.array([_fading(kept)[: histories.shape[1]] for kept in (LASTING, LAST)])
        weights = self._amounts[:, None] * fadings
        contents = unit(weights @ statistics.content_table.take(histories, axis=0, mode="clip"))
        traits = (weights[:, :1] @ statistics.traits.take(histories, axis=0, mode="clip"))[:, 0]
        traits /= weights[:, 0].sum(axis=1, keepdims=True) + LEANING_PRIOR_EVENTS
        return contents, np.hstack([traits, self._experience])

    @cached_property
    def probes(self) -> Floats:  # (histories, taste features, dimensions + 2)
        """taste feature = probe · (the item's content, its traits)

        Two are its likeness to the lasting and the latest content. The other six are each of its
        traits times each of the history's leanings.
        """
        contents, leanings = self._interests
        probes = np.zeros((len(contents), N_TASTE_FEATURES, contents.shape[2] + 2), np.float32)
        probes[:, :2, :-2] = contents
        probes[:, 2::2, -2] = probes[:, 3::2, -1] = leanings
        return probes

    def taste(self, items: Ints) -> Floats:  # (histories, candidates) -> (same, features)
        contents = self.statistics.content_table.take(items, axis=0, mode="clip")
        traits = self.statistics.traits.take(items, axis=0, mode="clip")
        return contents @ self.probes[:, :, :-2].mT + traits @ self.probes[:, :, -2:].mT

    def weighted_taste(self, weights: Floats, n_items: int) -> Floats:
        """taste() · weights of every item, for a batch of one."""
        probe, statistics = weights @ self.probes[0], self.statistics
        by_content = table_products(statistics.content_table, probe[:-2], n_items)
        return by_content + table_products(statistics.traits, probe[-2:], n_items)

    @cached_property
    def linked(self) -> Linked:
        n_signals, cells, amounts = len(self.signals), [], []
        n_items = max(len(self.statistics.shares), int(self.histories.max()) + 1)
        for signal in self.signals:
            is_named = signal.amounts > 0
            cells.append((signal.owners[:, None] * n_items + signal.items)[is_named])
            amounts.append(signal.amounts[is_named])
        pairs, places = distinct_with_places(np.concatenate(cells))
        places += np.repeat(np.arange(n_signals) * len(pairs), list(map(len, cells)))
        sums = np.bincount(places, np.concatenate(amounts), n_signals * len(pairs))
        owners, items = np.divmod(pairs, n_items)
        totals = sums.astype(np.float32).reshape(n_signals, -1)
        offsets = owners.searchsorted(np.arange(len(self.histories) + 1))
        return Linked(offsets, items, self._rules(items, totals, self._experience[owners, 0]))

    def totals(self, items: Ints, n_items: int) -> Floats:  # (signals, histories, candidates)
        """Each signal's sum for each of each history's candidates."""
        rows = np.arange(len(items))[:, None] * n_items
        cells = rows + items % n_items
        places = np.zeros(len(items) * n_items, np.int32)  # by cell; 0 for no candidate
        places[cells] = np.arange(1, items.size + 1).reshape(items.shape)
        totals = np.zeros((len(self.signals), items.size + 1), np.float32)
        for total, signal in zip(totals, self.signals, strict=True):
            found = places.take(rows[signal.owners] + signal.items).ravel()
            total[:] = np.bincount(found, signal.amounts.ravel(), len(total))
        return totals.take(places[cells], axis=1)

    def rules(self, items: Ints, totals: Floats) -> Floats:  # (histories, candidates, features)
        return np.moveaxis(self._rules(items, totals, self._experience), 0, -1)

    def _rules(self, items: Ints, totals: Floats, experience: Floats) -> Floats:
        """Whether they have opened the item, and how far their history lifts it above its share."""
        shares = self.statistics.shares.take(items, mode="clip")
        lasting, lately, is_last, *linked = totals
        seen = (lasting > 0).astype(np.float32)
        # The fives bring those features to about the size of the rest, which share one prior.
        repeats = [
            seen,
            seen * experience,
            seen * np.log(shares) / 5,
            np.log1p(5 * lasting),
            np.sqrt(lately),
            is_last,
        ]
        links = [np.log1p(scale * total / shares) for total in linked for scale in LIFT_SCALES]
        seen_links = [link * seen for link in links[:: len(LIFT_SCALES)]]
        return np.array([*repeats, *links, *seen_links])


def _recalled(events: Signal, kept: float, depth: int = HISTORY_LENGTH) -> Signal:
    rows = (events.ages < depth).nonzero()[0]
    amounts = events.amounts[rows] * _fading(kept)[events.ages[rows], None]
    return Signal(events.owners[rows], events.ages[rows], events.items[rows], amounts)


def table_products(table: Floats, probe: Floats, n_items: int) -> Floats:
    """Of every item. The table's last row stands for all that have none."""
    products = dot(table, probe)
    return padded(products[:-1], n_items, products[-1])


@cache
def _fading(kept: float) -> Floats:
    weights = kept ** np.arange(HISTORY_LENGTH)
    return np.where(weights > 1e-12, weights, 0).astype(np.float32)


def histories_before(items: Ints, stops: Ints, lengths: Ints) -> Ints:
    """The `lengths` items before each of the places `stops`, as far back as the model reads."""
    ages = np.arange(np.clip(lengths.max(), 1, HISTORY_LENGTH))
    earlier = items[(stops[:, None] - 1 - ages).clip(min=0)]
    return np.where(ages < lengths[:, None], earlier, PADDING)
