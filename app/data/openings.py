"""What users opened, in the order that they did, with no regard to visits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from app.arrays import Bools, Floats, Ints, first_times, owners_of, paired
from app.data.artefacts import Artefact
from app.data.visits import Visits, moments

SAMPLED_EVENTS_PER_USER = 8


@dataclass(frozen=True)
class Openings:
    """Every item opened, by user and then time."""

    offsets: Ints  # (users + 1,)
    items: Ints
    times: Ints
    types: Ints
    weights: Floats
    is_first: Bools  # the user had not opened the item before

    @classmethod
    def of(cls, visits: Visits) -> Self:
        users = owners_of(visits.event_offsets)
        # Visits may overlap, so their events are not always in time order.
        order = np.argsort(moments(users, visits.item_times), kind="stable")
        items = visits.items[order].astype(np.int64)
        return cls(
            offsets=visits.event_offsets,
            items=items,
            times=visits.item_times[order],
            types=visits.types[order],
            weights=visits.weights[order],
            is_first=first_times(users, items),
        )

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def users(self) -> Ints:
        return owners_of(self.offsets)

    @cached_property
    def places(self) -> Ints:
        """How many of the same user's openings came before each."""
        return np.arange(len(self)) - self.offsets[self.users]

    @cached_property
    def repeats(self) -> Ints:
        """How often the same user had opened the item before."""
        pairs = paired(self.users, self.items)
        order, counts = np.argsort(pairs, kind="stable"), np.empty(len(self), np.int64)
        counts[order] = np.arange(len(self)) - np.searchsorted(pairs[order], pairs[order])
        return counts

    @cached_property
    def ticks(self) -> Ints:
        """How many events of any user came strictly earlier.

        Counted like this, time knows nothing of outages or of the platform's pace.
        """
        _, moment, counts = np.unique(self.times, return_inverse=True, return_counts=True)
        return (counts.cumsum() - counts)[moment]

    def items_before(self, event: int) -> Ints:
        """The same user's, oldest first."""
        return self.items[event - self.places[event] : event]

    def of_one_user(self, places: Ints) -> Self:
        """A copy of some of one user's openings."""
        return type(self)(
            offsets=np.array([0, len(places)]),
            items=self.items[places],
            times=self.times[places],
            types=self.types[places],
            weights=self.weights[places],
            is_first=self.is_first[places],
        )


@dataclass(frozen=True)
class FirstOpenings(Artefact):
    """When each of some items was first opened."""

    NAME, FORMAT = "first_openings", 1

    items: Ints  # ascending
    times: Ints

    @classmethod
    def of(cls, items: Ints, times: Ints) -> Self:
        """From openings in any order."""
        order = np.argsort(items, kind="stable")
        starts = np.flatnonzero(np.diff(items[order], prepend=-1))
        return cls(items[order[starts]], np.minimum.reduceat(times[order], starts))

    def plus(self, items: Ints, times: Ints) -> Self:
        return self.of(np.append(self.items, items), np.append(self.times, times))


def sample_events(openings: Openings, eligible: Bools, most: int) -> Ints:
    """A few random events from each of a random choice of users."""
    rng = np.random.default_rng(0)
    events = rng.permutation(np.flatnonzero(eligible))
    turns = rng.permutation(len(openings.offsets))[openings.users[events]]
    events, turns = events[np.argsort(turns, kind="stable")], np.sort(turns)
    places = np.arange(len(events)) - np.searchsorted(turns, turns)
    return np.sort(events[places < SAMPLED_EVENTS_PER_USER][:most])
