"""How much each item has been opened, as of one generation. The log has no index by item."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app import times
from app.arrays import Ints, first_times, owners_of
from app.data.artefacts import Artefact
from app.data.visits import Visits

PEOPLE, OPENS, LAST_WEEK, LAST_MONTH = range(4)


@dataclass(frozen=True)
class Activity(Artefact):
    NAME, FORMAT = "activity", 1

    until: int
    items: Ints  # those that were opened, ascending
    counts: Ints  # (items, 4) people, opens, and opens in the last 7 and 28 days
    last_opened_at: Ints

    @classmethod
    def of(cls, visits: Visits, until: int) -> Self:
        items, ages = visits.items.astype(np.int64), until - visits.item_times
        is_first = first_times(owners_of(visits.event_offsets), items)
        columns = is_first, np.ones(len(items), bool), ages < 7 * times.DAY, ages < 28 * times.DAY
        return cls._summed(until, items, np.column_stack(columns), visits.item_times)

    def __add__(self, other: Self) -> Self:
        """Of different users."""
        names = "items", "counts", "last_opened_at"
        return self._summed(
            self.until, *(np.concatenate([vars(self)[n], vars(other)[n]]) for n in names)
        )

    @classmethod
    def _summed(cls, until: int, items: Ints, counts: Ints, moments: Ints) -> Self:
        order = np.argsort(items)
        starts = np.flatnonzero(np.diff(items[order], prepend=-1))
        return cls(
            until=until,
            items=items[order[starts]],
            counts=np.add.reduceat(counts[order], starts, dtype=np.int32),
            last_opened_at=np.maximum.reduceat(moments[order], starts),
        )

    def people(self, n_items: int) -> Ints:
        """By item key."""
        people = np.zeros(n_items, np.int64)
        people[self.items] = self.counts[:, PEOPLE]
        return people

    def row_of(self, key: int) -> int | None:
        row = int(np.searchsorted(self.items, key))
        return row if key in self.items[row : row + 1] else None
