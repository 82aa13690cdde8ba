"""The items that are scored for everyone, laid out so that one product serves many users.

In a large catalogue they are the most opened few thousand, and a sample that stands for the rest.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np

from app.arrays import Floats, Ints, distinct
from app.models.quick.features import Statistics, table_products
from app.models.ranker.crowd import HALF_LIVES, N_TRAITS, Crowd

MOST_WHOLE, HEAD_BY_EACH_COUNT, SAMPLE = 20_000, 4_000, 2_000
APPEAL_MARGIN = 0.5  # nats by which the tail's most appealing item may beat the sample's
OUTSIDE = -1


@dataclass(frozen=True)
class Pool:
    """Its columns are the head, which starts with EASE's items, the sample, and a blank item.

    An item's logit is probe · (crowd's traits, content, quick traits, ignored rate, is unopened),
    plus what EASE and the history's links add to a few.
    """

    statistics: Statistics
    crowd: Crowd
    head: Ints  # numbers, as in the quick model
    sample: Ints
    n_described: int  # the items from this number on are all blank

    @classmethod
    def of(cls, statistics: Statistics, crowd: Crowd, head: Ints | None = None) -> Self:
        """With a head given, no other item is sampled."""
        n_described = max(len(statistics.contents) - 1, crowd.ignored_items.max(initial=-1) + 1)
        tail = np.zeros(0, np.int64)
        if head is None and n_described > MOST_WHOLE:
            head = _most_opened(crowd)
            tail = np.delete(np.arange(n_described), head)
        others = np.setdiff1d(np.arange(n_described) if head is None else head, crowd.ease_items)
        sample = tail[np.linspace(0, len(tail), min(SAMPLE, len(tail)), endpoint=False, dtype=int)]
        return cls(statistics, crowd, np.append(crowd.ease_items, others), sample, n_described)

    def places(self, items: Ints) -> Ints:
        """In the head, or OUTSIDE."""
        return self._places.take(items, mode="clip")

    @cached_property
    def _places(self) -> Ints:
        places = np.full(self.head.max(initial=0) + 2, OUTSIDE, np.int32)
        places[self.head] = np.arange(len(self.head))
        return places

    @cached_property
    def counts(self) -> Floats:
        """How many items each column stands for. The blank one's is left to the caller."""
        each = (self.n_described - len(self.head)) / max(len(self.sample), 1)
        sizes = len(self.head), len(self.sample), 1
        return np.repeat(np.array([1, each, 0], np.float32), sizes)

    @cached_property
    def _distinct(self) -> tuple[Floats, Ints]:
        """The different rows, as (features, those), and which of them each column has.

        BLAS rounds by position, so equal items tie only if they are worked out once.
        """
        rows = self.rows(np.concatenate([self.head, self.sample, [self.n_described]]))
        as_bytes = rows.view(f"V{rows.strides[0]}")[:, 0]
        _, firsts, places = np.unique(as_bytes, return_index=True, return_inverse=True)
        return rows[firsts].T.copy(), places

    @cached_property
    def _tail_contents(self) -> Floats:
        """Of the sample and the blank item."""
        items = np.append(self.sample, self.n_described)
        return self.statistics.content_table.take(items, axis=0, mode="clip")

    def rows(self, items: Ints) -> Floats:  # (items, features)
        parts = [
            self.crowd.traits.take(items, axis=0, mode="clip"),
            self.statistics.content_table.take(items, axis=0, mode="clip"),
            self.statistics.traits.take(items, axis=0, mode="clip"),
            self.crowd.ignored_rates_of(items)[:, None],
            items[:, None] >= len(self.crowd.traits) - 1,
        ]
        return np.hstack(parts, dtype=np.float32)

    def products(self, probes: Floats, unopened_last: bool) -> Floats:  # (probes, columns)
        """No replay weighs an item with no events, so the weights say nothing about one.

        This sets each probe's last value, so that such items appeal as the least or the median.
        """
        table, places = self._distinct
        logits = probes[:, :N_TRAITS] @ table[:N_TRAITS]
        if unopened_last:
            usual = logits.min(axis=1)
        else:
            is_opened = np.append(table[-1, places[:-1]] == 0, True)
            usual = np.median(logits[:, places[is_opened]], axis=1)
        probes[:, -1] = usual - logits[:, places[-1]]
        logits += probes[:, N_TRAITS:] @ table[N_TRAITS:]
        return logits.take(places, axis=1)

    def every_product(self, probe: Floats, n_items: int) -> Floats:
        """rows() · probe of all items, with no copy of the tables."""
        tables = self.crowd.traits, self.statistics.content_table, self.statistics.traits
        edges = np.cumsum([table.shape[1] for table in tables])
        *parts, (by_ignoring, lift) = np.split(probe, edges)
        traits, content, quick_traits = map(table_products, tables, parts, repeat(n_items))
        totals = traits + content + quick_traits
        totals[self.crowd.ignored_items] += by_ignoring * self.crowd.ignored_rates
        totals[len(self.crowd.traits) - 1 :] += lift
        return totals

    def ceiling(self, probe: Floats, logits: Floats) -> float:
        """What an unlinked item of the tail would reach with just the content that is wanted."""
        wanted = probe[N_TRAITS : N_TRAITS + self._tail_contents.shape[1]]
        without_content = logits[len(self.head) : len(self.counts)] - self._tail_contents @ wanted
        return float(without_content.max() + np.linalg.norm(wanted) + APPEAL_MARGIN)


def _most_opened(crowd: Crowd) -> Ints:
    counts = crowd.traits[:-1, : len(HALF_LIVES)]
    if len(counts) <= HEAD_BY_EACH_COUNT:
        return np.arange(len(counts))
    best = np.argpartition(counts, -HEAD_BY_EACH_COUNT, axis=0)[-HEAD_BY_EACH_COUNT:]
    return distinct(np.append(best, crowd.ease_items))
