"""The stored log's rows as arrays. Users and items are integer keys, and times are microseconds."""

import zlib
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from app.arrays import Bools, Floats, Ints, offsets_of, take_runs
from app.data.recipe import IMPRESSION


def type_code(event_type: str | None) -> int:
    """An event type as a number, which every process agrees on with no table to share."""
    return zlib.crc32((event_type or "").encode())


UNTYPED, IMPRESSION_CODE = type_code(None), type_code(IMPRESSION)


def _no_integers() -> Ints:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Events:
    users: Ints
    identities: Ints  # they settle ties in time, whatever order the rows were sent in
    starts: Ints
    ends: Ints
    items: Ints
    types: Ints  # as type_code() gives them
    weights: Floats  # the event's, or else its type's
    opinions: Floats  # a rating, -inf for a dislike, inf for a like, or NaN for none

    @classmethod
    def empty(cls) -> Self:
        names = (field.name for field in fields(cls) if field.type is Ints)
        integers = dict.fromkeys(names, _no_integers())
        return cls(**integers, weights=np.zeros(0), opinions=np.zeros(0))

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Ints | Bools) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(**{n: np.concatenate([getattr(part, n) for part in parts]) for n in names})


@dataclass(frozen=True)
class Arrivals:
    users: Ints
    identities: Ints
    starts: Ints
    ends: Ints
    item_offsets: Ints  # (arrivals + 1,) into items and weights
    items: Ints
    weights: Floats

    @classmethod
    def empty(cls) -> Self:
        none = _no_integers()
        return cls(
            users=none,
            identities=none,
            starts=none,
            ends=none,
            item_offsets=offsets_of(none),
            items=none,
            weights=np.zeros(0),
        )

    def __len__(self) -> int:
        return len(self.users)

    @property
    def sizes(self) -> Ints:
        return np.diff(self.item_offsets)

    def take(self, rows: Ints) -> Self:
        positions, item_offsets = take_runs(self.item_offsets, rows)
        return type(self)(
            users=self.users[rows],
            identities=self.identities[rows],
            starts=self.starts[rows],
            ends=self.ends[rows],
            item_offsets=item_offsets,
            items=self.items[positions],
            weights=self.weights[positions],
        )

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        names = [field.name for field in fields(cls) if field.name != "item_offsets"]
        columns = {n: np.concatenate([getattr(part, n) for part in parts]) for n in names}
        sizes = np.concatenate([part.sizes for part in parts])
        return cls(**columns, item_offsets=offsets_of(sizes))
