"""The log as the next-item models read it."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Bools, Ints, first_times, owners_of
from app.data.visits import Visits, moments

SAMPLED_EVENTS_PER_USER = 8


@dataclass(frozen=True)
class Openings:
    """Every item opened, by user and then time."""

    offsets: Ints  # (users + 1,)
    users: Ints
    items: Ints
    times: Ints
    # Time is counted in events, so that outages and the platform's pace play no part.
    ticks: Ints  # how many events of any user came strictly earlier
    is_first: Bools  # the user had not opened the item before

    @staticmethod
    def of(visits: Visits) -> "Openings":
        # Visits may overlap, so their events are not always in time order.
        order = np.argsort(
            moments(owners_of(visits.event_offsets), visits.item_times), kind="stable"
        )
        items = visits.items[order].astype(np.int64)
        return Openings.in_order(visits.event_offsets, items, visits.item_times[order])

    @staticmethod
    def in_order(offsets: Ints, items: Ints, times: Ints) -> "Openings":
        users = owners_of(offsets)
        _, moment, counts = np.unique(times, return_inverse=True, return_counts=True)
        ticks = (counts.cumsum() - counts)[moment]
        return Openings(offsets, users, items, times, ticks, first_times(users, items))

    def __len__(self) -> int:
        return len(self.items)


def sample_events(openings: Openings, eligible: Bools, most: int) -> Ints:
    """A few random events from each of a random choice of users."""
    rng = np.random.default_rng(0)
    events = rng.permutation(np.flatnonzero(eligible))
    turns = rng.permutation(len(openings.offsets))[openings.users[events]]
    events, turns = events[np.argsort(turns, kind="stable")], np.sort(turns)
    places = np.arange(len(events)) - np.searchsorted(turns, turns)
    return np.sort(events[places < SAMPLED_EVENTS_PER_USER][:most])
