"""One user's log-probabilities of opening each item. Most of a large catalogue's wait until asked.

A repeat has its share among all items. The unseen items divide what is left, by their own weights.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from app.arrays import Floats, Ints, dot
from app.models.quick.model import QuickModel
from app.models.ranker.features import Logits
from app.models.ranker.pool import Pool


@dataclass(frozen=True)
class Layout:
    quick: QuickModel
    pool: Pool
    head_keys: Ints


@dataclass(frozen=True)
class Chances:
    layout: Layout
    n_items: int
    values: Floats  # by the columns of Logits
    outside_keys: Ints
    probe: Floats
    shift: float  # from the logit of an unseen item to its log-probability

    @classmethod
    def of(cls, logits: Logits, layout: Layout, n_items: int) -> Self:
        pool, values, outside = layout.pool, logits.values[0], logits.outside
        counts = np.concatenate([pool.counts, np.ones(len(outside), np.float32)])
        n_blank = n_items - pool.n_described - np.count_nonzero(outside >= pool.n_described)
        counts[len(pool.counts) - 1] = n_blank
        if len(logits.values) == 1 or len(logits.seen) == 0:
            shift = -_log_sum(values, counts)
            values = values + shift
        else:
            among_all, seen = logits.values[1], logits.seen
            top = among_all.max()
            odds = np.exp(among_all - top)
            whole = float(odds @ counts)
            counts[seen], values[seen] = 0, -np.inf
            shift = math.log(float(odds @ counts) / whole + 1e-30) - _log_sum(values, counts)
            values = values + shift
            values[seen] = among_all[seen] - (top + math.log(whole))
        outside_keys = layout.quick.keys(outside) if len(outside) else outside
        return cls(layout, n_items, values, outside_keys, logits.probes[0], shift)

    @property
    def is_whole(self) -> bool:
        """Whether of_likely() scores every item."""
        return len(self.layout.pool.sample) == 0

    @property
    def likely_keys(self) -> Ints:
        return np.append(self.layout.head_keys, self.outside_keys)

    @property
    def ceiling(self) -> float:
        """For the items that of_likely() leaves out."""
        return self.layout.pool.ceiling(self.probe, self.values)

    def of_likely(self, also: Ints | None = None) -> Floats:
        """By item key. In a large catalogue, -inf for all but the likely ones and these."""
        pool, quick = self.layout.pool, self.layout.quick
        rest = self.values[len(pool.counts) - 1] if self.is_whole else -np.inf
        scores = np.full(self.n_items, rest, np.float32)
        if also is not None and len(also) and not self.is_whole:
            rows = pool.rows(quick.numbers(self.n_items)[also])
            scores[also] = dot(rows, self.probe) + self.shift
        return self._with_likely(scores)

    def of_all(self) -> Floats:
        if self.is_whole:
            return self.of_likely()
        by_number = self.layout.pool.every_product(self.probe, self.n_items) + self.shift
        return self._with_likely(by_number[self.layout.quick.numbers(self.n_items)])

    def _with_likely(self, scores: Floats) -> Floats:
        head_keys = self.layout.head_keys
        scores[head_keys] = self.values[: len(head_keys)]
        scores[self.outside_keys] = self.values[len(self.layout.pool.counts) :]
        return scores


def _log_sum(logits: Floats, counts: Floats) -> float:
    top = logits.max()
    return float(top) + math.log(float(np.exp(logits - top) @ counts) + 1e-30)
