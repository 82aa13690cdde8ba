"""The catalogue as arrays, with a row for each item key."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from app import times
from app.arrays import Bools, Ints, distinct, padded
from app.data.attributes import Column, updated_columns
from app.data.items import BUILT_IN
from app.data.openings import FirstOpenings
from app.data.terms import Terms, folded
from app.data.vectors import LearnedVectors, Vectors

NEVER = np.iinfo(np.int64).max
UNSET = np.iinfo(np.int64).min

# The stored columns that are held as plain arrays, and what stands for null in each.
_BLANKS = {
    "posted": False,
    "available": False,
    "deleted": False,
    "shown_only": False,
    "created_at": NEVER,
    "published_at": UNSET,
    "expires_at": NEVER,
}
Standing = Literal[
    "listed", "deleted", "hidden", "expired", "unpublished", "unposted", "only_shown"
]
COLUMNS = ("key", "item_id", "title", "categories", "attributes", *_BLANKS)


def _no_integers() -> Ints:
    return np.zeros(0, np.int64)


def _no_flags() -> Bools:
    return np.zeros(0, bool)


@dataclass(frozen=True)
class Availability:
    live: Bools  # neither hidden nor deleted, published and not expired
    unlisted: Ints  # the rest, those never posted to a curated catalogue, and those only shown
    since: int  # it holds from this moment until the next
    until: int


@dataclass(frozen=True)
class Catalogue:
    # An item's key never changes, so these two only grow, and later versions share them.
    ids: list[str] = field(default_factory=list)
    _keys: dict[str, int] = field(default_factory=dict)
    id_order: Ints = field(default_factory=_no_integers)  # the keys, sorted by id
    curated: bool = False  # only posted items may be listed
    posted: Bools = field(default_factory=_no_flags)
    available: Bools = field(default_factory=_no_flags)
    deleted: Bools = field(default_factory=_no_flags)
    shown_only: Bools = field(default_factory=_no_flags)
    created_at: Ints = field(default_factory=_no_integers)
    published_at: Ints = field(default_factory=_no_integers)
    expires_at: Ints = field(default_factory=_no_integers)
    category_codes: dict[str, int] = field(default_factory=dict)  # by folded name
    category_names: list[str] = field(default_factory=list)  # by code, as last spelled
    labels: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int64))  # item, category
    attributes: Mapping[str, Column] = field(default_factory=dict)
    terms: Terms = field(default_factory=Terms)
    vectors: Vectors = field(default_factory=Vectors)
    first_openings: FirstOpenings | None = None  # as of the last generation

    def __len__(self) -> int:
        return len(self.id_order)

    def key_of(self, item_id: str) -> int | None:
        key = self._keys.get(item_id, len(self))
        return key if key < len(self) else None

    def present_key(self, item_id: str) -> int | None:
        """None if it has been deleted, too."""
        key = self.key_of(item_id)
        return None if key is None or self.deleted[key] else key

    def keys_of(self, item_ids: Sequence[str]) -> Ints:
        """Of those that are known."""
        keys = (self.key_of(item_id) for item_id in item_ids)
        return np.array([key for key in keys if key is not None], np.int64)

    @cached_property
    def id_ranks(self) -> Ints:
        """Each item's place in id order, which breaks ties."""
        ranks = np.empty_like(self.id_order)
        ranks[self.id_order] = np.arange(len(self))
        return ranks

    @cached_property
    def first_categories(self) -> Ints:
        """The code of each item's first category, or -1."""
        codes = np.full(len(self), -1)
        items, firsts = np.unique(self.labels[:, 0], return_index=True)
        codes[items] = self.labels[firsts, 1]
        return codes

    @cached_property
    def born_at(self) -> Ints:
        """An imported item is as old as its first event, however lately the service heard of it."""
        heard_of = self.created_at.copy()
        if self.first_openings is not None:
            np.minimum.at(heard_of, self.first_openings.items, self.first_openings.times)
        return np.where(self.published_at == UNSET, heard_of, self.published_at)

    @cached_property
    def is_described(self) -> Bools:
        return self.vectors.supplied.is_given | self.terms.has_any(len(self))

    @cached_property
    def _is_used(self) -> Bools:
        """Impressions may have been given a weight since, and then the models know openings."""
        is_used = ~self.shown_only
        if self.first_openings is not None:
            is_used[self.first_openings.items] = True
        return is_used

    def is_retired(self, now: int) -> Bools:
        """Whether only posting it again could bring an item into a list."""
        return self.deleted | ~self.available | (self.expires_at <= now)

    @cached_property
    def _last_availability(self) -> list[Availability]:
        return []

    def availability(self, now: int) -> Availability:
        for last in self._last_availability:
            if last.since <= now < last.until:
                return last
        live = ~self.is_retired(now) & (self.published_at <= now)
        edges = np.concatenate([self.published_at, self.expires_at])
        availability = Availability(
            live=live,
            unlisted=np.flatnonzero(~(live & (self.posted if self.curated else self._is_used))),
            since=int(edges[edges <= now].max(initial=UNSET)),
            until=int(edges[edges > now].min(initial=NEVER)),
        )
        self._last_availability[:] = [availability]
        return availability

    def standing(self, key: int, now: int) -> Standing:
        """Whether lists may hold an item, or the first reason why not."""
        reasons: dict[Standing, bool] = {
            "deleted": self.deleted[key],
            "hidden": not self.available[key],
            "expired": self.expires_at[key] <= now,
            "unpublished": self.published_at[key] > now,
            "unposted": self.curated and not self.posted[key],
            "only_shown": not self.curated and not self._is_used[key],
        }
        return next((reason for reason, holds in reasons.items() if holds), "listed")

    def categories_of(self, keys: Ints) -> dict[int, list[str]]:
        categories: dict[int, list[str]] = {key: [] for key in keys.tolist()}
        for key, code in self.labels[np.isin(self.labels[:, 0], keys)].tolist():
            categories[key].append(self.category_names[code])
        return categories

    def in_categories(self, categories: Sequence[str]) -> Bools:
        """Whether each item is in any of them."""
        codes = [self.category_codes.get(folded(name), -1) for name in categories]
        members = np.zeros(len(self), bool)
        members[self.labels[np.isin(self.labels[:, 1], codes), 0]] = True
        return members

    @cached_property
    def categories_in_use(self) -> dict[str, str]:
        """Those of items that are not deleted, by folded name."""
        codes = distinct(self.labels[~self.deleted[self.labels[:, 0]], 1])
        names = (self.category_names[code] for code in codes.tolist())
        return {folded(name): name for name in names}

    @cached_property
    def kept_masks(self) -> dict[str, Bools]:
        """The items that pass constant filters, by their text. A changed catalogue has none."""
        return {}

    def column(self, name: str) -> Column:
        """An attribute, or one of BUILT_IN."""
        if name not in BUILT_IN:
            return self.attributes.get(name) or Column()
        return self._built_in.get(name) or self._built_in.setdefault(
            name, self._built_in_column(name)
        )

    @cached_property
    def _built_in(self) -> dict[str, Column]:
        return {}

    def _built_in_column(self, name: str) -> Column:
        keys = np.arange(len(self))
        if name == "item_id":
            return Column(word_keys=keys, word_codes=keys, codes=self._keys)
        if name == "categories":  # those of an item that was never posted are unknown, not none
            items, codes = self.labels.T.copy()
            return Column(
                word_keys=items,
                word_codes=codes,
                list_keys=keys[self.posted],
                codes=self.category_codes,
            )
        moments = self.born_at if name == "age_days" else getattr(self, name)
        is_set = (moments != UNSET) & (moments != NEVER)
        return Column(keys[is_set], moments[is_set] / times.SECOND)

    def with_learned_vectors(self, learned: LearnedVectors) -> Self:
        return replace(self, vectors=Vectors(self.vectors.supplied, learned))

    def with_items(self, rows: Mapping[str, Sequence[Any]]) -> Self:
        """With new and changed items, given as COLUMNS in key order."""
        keys = np.array(rows["key"], np.int64)
        added = rows["item_id"][bisect_left(rows["key"], len(self)) :]
        n_items = len(self) + len(added)
        self.ids[len(self) : n_items] = added
        self._keys.update(zip(added, range(len(self), n_items), strict=True))

        columns: dict[str, Any] = {}
        for name, blank in _BLANKS.items():
            column: NDArray[Any] = padded(getattr(self, name), n_items, blank)
            column[keys] = [blank if value is None else value for value in rows[name]]
            columns[name] = column

        codes, spellings = dict(self.category_codes), dict(enumerate(self.category_names))
        named = chain.from_iterable(filter(None, rows["categories"]))
        code_of = {
            name: codes.setdefault(folded(name), len(codes)) for name in dict.fromkeys(named)
        }
        spellings |= {code: name for name, code in code_of.items()}
        pairs = [
            (key, code)
            for key, names in zip(rows["key"], rows["categories"], strict=True)
            for code in dict.fromkeys(map(code_of.get, names or ()))
        ]
        labels = np.array(pairs, np.int64).reshape(-1, 2)
        attributes = updated_columns(self.attributes, keys, rows["attributes"], n_items)
        other_labels = self.labels[~np.isin(self.labels[:, 0], keys)]
        return replace(
            self,
            id_order=self._id_order(n_items),
            category_codes=codes,
            category_names=list(spellings.values()),
            labels=np.concatenate([other_labels, labels]),
            terms=self.terms.updated(keys, rows["title"], labels, attributes),
            attributes=attributes,
            vectors=replace(self.vectors, supplied=self.vectors.supplied.updated({}, n_items)),
            **columns,
        )

    def _id_order(self, n_items: int) -> Ints:
        id_of = self.ids.__getitem__
        added = sorted(range(len(self), n_items), key=id_of)
        places = [bisect_left(self.id_order, id_of(key), key=id_of) for key in added]
        return np.insert(self.id_order, np.array(places, np.int64), added)
