"""The catalogue as arrays, and which of its items a list may hold."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat

import numpy as np

from app import times
from app.arrays import Bools, Floats, Ints

NEVER = np.iinfo(np.int64).max
UNSET = np.iinfo(np.int64).min
CELLS_A_THREAD, _THREADS = 4_000_000, min(os.cpu_count() or 1, 4)
_helpers = ThreadPoolExecutor(_THREADS)


def _none() -> Ints:
    return np.zeros(0, np.int64)


def _no_flags() -> Bools:
    return np.zeros(0, bool)


@dataclass(frozen=True)
class Filters:
    exclude: Sequence[str] = ()
    category: Sequence[str] = ()
    exclude_category: Sequence[str] = ()
    max_age_days: float | None = None


@dataclass(frozen=True)
class Availability:
    live: Bools  # offered, published and not expired
    unlisted: Ints  # the rest, and those never posted to a curated catalogue
    until: int  # when an item is next published or expires


@dataclass(frozen=True)
class Catalogue:
    """Arrays have a row for each item key."""

    ids: list[str] = field(default_factory=list)
    keys: dict[str, int] = field(default_factory=dict)
    id_ranks: Ints = field(default_factory=_none)  # each item's place in id order, to break ties
    curated: bool = False
    posted: Bools = field(default_factory=_no_flags)
    offered: Bools = field(default_factory=_no_flags)  # neither hidden nor deleted
    supplied: Bools = field(default_factory=_no_flags)  # has a vector of the caller's
    deleted: Bools = field(default_factory=_no_flags)
    created_at: Ints = field(default_factory=_none)
    published_at: Ints = field(default_factory=_none)  # or UNSET
    expires_at: Ints = field(default_factory=_none)  # or NEVER
    category_codes: dict[str, int] = field(default_factory=dict)
    labels: Ints = field(default_factory=lambda: _none().reshape(0, 2))  # pairs: item, category
    vectors: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def unplaced(self) -> Ints:
        """The items that have no vector at all."""
        return np.flatnonzero(~self.vectors.any(axis=1))

    @cached_property
    def first_categories(self) -> Ints:
        """The code of each item's first category, or -1."""
        codes = np.full(len(self), -1)
        (items, firsts) = np.unique(self.labels[:, 0], return_index=True)
        codes[items] = self.labels[firsts, 1]
        return codes

    @cached_property
    def mostly_supplied(self) -> bool:
        listed = self.offered & (self.posted | (not self.curated))
        return bool(2 * (self.supplied & listed).sum() > listed.sum())

    @cached_property
    def _availability(self) -> list[Availability]:
        return []

    def availability(self, now: int) -> Availability:
        held = self._availability
        if not held or now >= held[0].until:
            live = self.offered & (self.published_at <= now) & (self.expires_at > now)
            changes = (
                edge[edge > now].min(initial=NEVER) for edge in (self.published_at, self.expires_at)
            )
            unlisted = np.flatnonzero(~(live & self.posted if self.curated else live))
            held[:] = [Availability(live, unlisted, int(min(changes)))]
        return held[0]

    def left_out(self, filters: Filters, now: int) -> Ints:
        """The items that a list with these filters must not hold."""
        parts = [self.availability(now).unlisted]
        if filters.category:
            parts.append(np.flatnonzero(~self._in_any(filters.category)))
        if filters.exclude_category:
            parts.append(np.flatnonzero(self._in_any(filters.exclude_category)))
        if filters.max_age_days is not None:
            born = np.where(self.published_at == UNSET, self.created_at, self.published_at)
            parts.append(np.flatnonzero(born < now - filters.max_age_days * times.DAY))
        if filters.exclude:
            parts.append(self.known(filters.exclude))
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def products(self, direction: Floats) -> Floats:
        """Each vector's product with the direction. Equal vectors may round differently."""
        n_parts = min(self.vectors.size // CELLS_A_THREAD, _THREADS)
        if n_parts < 2:
            return self.vectors @ direction
        # BLAS's own threads are off: they spin between calls, and slow a small catalogue down.
        own, *others = np.array_split(self.vectors, n_parts)
        rest = _helpers.map(np.matmul, others, repeat(direction))
        return np.concatenate([own @ direction, *rest])

    def known(self, item_ids: Sequence[str]) -> Ints:
        return np.array([self.keys[i] for i in item_ids if i in self.keys], np.int64)

    def _in_any(self, categories: Sequence[str]) -> Bools:
        wanted = np.zeros(len(self.category_codes), bool)
        wanted[[self.category_codes[c] for c in categories if c in self.category_codes]] = True
        members = np.zeros(len(self), bool)
        members[self.labels[wanted[self.labels[:, 1]], 0]] = True
        return members
