"""Groups events and arrivals into visits."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.arrays import Bools, Floats, Ints, offsets_of, owners_of, take_runs
from app.data.events import UNTYPED, Arrivals, Events


@dataclass(frozen=True)
class Visits:
    """Visits by user and then by start, with each visit's items in the order they were opened."""

    user_keys: Ints  # (users,) ascending; each has at least one visit
    offsets: Ints  # (users + 1,) where each user's visits start
    starts: Ints  # (visits,) microseconds
    ends: Ints  # (visits,)
    posted: Bools  # (visits,) sent as an arrival, not derived from events
    item_offsets: Ints  # (visits + 1,)
    items: Ints  # (events,)
    item_times: Ints  # (events,)
    types: Ints  # (events,) as type_code() gives them
    weights: Floats  # (events,) all above 0

    def __len__(self) -> int:
        return len(self.user_keys)

    @property
    def event_offsets(self) -> Ints:  # (users + 1,) where each user's events start
        return self.item_offsets[self.offsets]

    @property
    def newest(self) -> int:
        return int(max(self.starts.max(initial=0), self.item_times.max(initial=0)))

    def item_weights(self, n_items: int = 0) -> Floats:
        """The summed weight of each item's events."""
        return np.bincount(self.items, self.weights, n_items).astype(np.float64)

    def take(self, users: Ints) -> "Visits":
        visits, offsets = take_runs(self.offsets, users)
        events, item_offsets = take_runs(self.item_offsets, visits)
        return Visits(
            user_keys=self.user_keys[users],
            offsets=offsets,
            starts=self.starts[visits],
            ends=self.ends[visits],
            posted=self.posted[visits],
            item_offsets=item_offsets,
            items=self.items[events],
            item_times=self.item_times[events],
            types=self.types[events],
            weights=self.weights[events],
        )

    def renumbered(self, item_keys: Ints) -> "Visits":
        """With each item as its place among these ascending keys, which hold all of them."""
        return replace(self, items=np.searchsorted(item_keys, self.items).astype(np.int32))


def join(parts: list[Visits]) -> Visits:
    """One Visits from those of ascending ranges of users."""

    def joined(field: str) -> NDArray[Any]:
        arrays = [getattr(part, field) for part in parts]
        if field.endswith("offsets"):
            return offsets_of(np.concatenate([np.diff(offsets) for offsets in arrays]))
        return np.concatenate(arrays)

    return Visits(**{field.name: joined(field.name) for field in fields(Visits)})


def moments(owners: Ints, times: Ints | Floats) -> NDArray[np.complex128]:
    """Pairs that sort, search and take running maxima by owner first and time second.

    NumPy orders complex numbers that way, and float64 holds microseconds exactly until 2255.
    """
    return owners + 1j * times


def cut_visits(events: Events, arrivals: Arrivals, gap: int) -> Visits:
    """An arrival is a visit. An event joins an arrival that spans it, or else the events near it.

    Rows that tie in time keep the order they are given in.
    """
    order = np.argsort(moments(events.users, events.starts), kind="stable")
    users, starts, ends = events.users[order], events.starts[order], events.ends[order]
    visit_of_event = _spanning_arrivals(arrivals, users, starts)

    loose = np.flatnonzero(visit_of_event < 0)
    busy_until = np.maximum.accumulate(moments(users[loose], ends[loose] + gap))
    opens_visit = np.ones(len(loose), bool)
    opens_visit[1:] = moments(users[loose], starts[loose])[1:] > busy_until[:-1]
    visit_of_event[loose] = len(arrivals.users) + np.cumsum(opens_visit) - 1
    firsts = loose[opens_visit]

    visit_users = np.concatenate([arrivals.users, users[firsts]])
    visit_starts = np.concatenate([arrivals.starts, starts[firsts]])
    visit_ends = np.concatenate([arrivals.ends, ends[firsts]])
    np.maximum.at(visit_ends, visit_of_event[loose], ends[loose])
    visit_order = np.argsort(moments(visit_users, visit_starts), kind="stable")
    place_of_visit = np.empty_like(visit_order)
    place_of_visit[visit_order] = np.arange(len(visit_order))

    arrival_of_item = owners_of(arrivals.item_offsets)
    visit_of_item = place_of_visit[np.concatenate([arrival_of_item, visit_of_event])]
    weights = np.concatenate([arrivals.weights, events.weights[order]])
    types = np.concatenate([np.full(len(arrivals.items), UNTYPED), events.types[order]])
    kept = np.argsort(visit_of_item, kind="stable")
    kept = kept[weights[kept] > 0]

    user_keys, visit_counts = np.unique(visit_users, return_counts=True)
    return Visits(
        user_keys=user_keys,
        offsets=offsets_of(visit_counts),
        starts=visit_starts[visit_order],
        ends=visit_ends[visit_order],
        posted=visit_order < len(arrivals.users),
        item_offsets=offsets_of(np.bincount(visit_of_item[kept], minlength=len(visit_order))),
        items=np.concatenate([arrivals.items, events.items[order]])[kept].astype(np.int32),
        item_times=np.concatenate([arrivals.starts[arrival_of_item], starts])[kept],
        types=types[kept].astype(np.uint32),
        weights=weights[kept].astype(np.float32),
    )


def _spanning_arrivals(arrivals: Arrivals, users: Ints, times: Ints) -> Ints:
    """For each moment, the arrival that spans it and ends last, or -1."""
    if len(arrivals.users) == 0 or len(users) == 0:
        return np.full(len(users), -1)
    opened = moments(arrivals.users, arrivals.starts)
    order = np.argsort(opened, kind="stable")
    closed = moments(arrivals.users, arrivals.ends)[order]
    open_until = np.maximum.accumulate(closed)
    holder = np.maximum.accumulate(np.where(closed == open_until, np.arange(len(order)), 0))
    asked = moments(users, times)
    latest = np.searchsorted(opened[order], asked, side="right") - 1
    return np.where((latest >= 0) & (asked <= open_until[latest]), order[holder[latest]], -1)
