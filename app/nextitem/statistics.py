"""Counts what the quick model needs from the log."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from app.arrays import Bools, Floats, Ints, offsets_of, owners_of
from app.nextitem.quick import Links, Statistics
from app.sessions.visits import Visits, moments

LINKS_KEPT = 100
TOGETHER_WINDOW, FOLLOWS_WINDOW = 40, 4
MOST_LINKED_EVENTS = 600_000
LINK_PRIOR = (
    5.0  # an item's links are weighed as if it had this many more users who link to nothing
)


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
        is_first = np.zeros(len(items), bool)
        is_first[np.unique(users * (items.max(initial=0) + 1) + items, return_index=True)[1]] = True
        return Openings(offsets, users, items, times, (counts.cumsum() - counts)[moment], is_first)

    def __len__(self) -> int:
        return len(self.items)


def appeal_features(openings: Openings, now: int, n_items: int) -> Floats:  # (items + 1, features)
    """Popularity at several time scales, and age. The last row is an item just opened, once."""
    past = openings.ticks < now
    items, ages = np.append(openings.items[past], n_items), np.append(now - openings.ticks[past], 1)
    is_first = np.append(openings.is_first[past], True)
    firsts, first_ages = items[is_first], ages[is_first]
    half_lives = [np.inf, *(max(len(openings), 1) / 5**step for step in range(1, 6))]
    counts = [np.bincount(firsts, np.exp2(-first_ages / life), n_items + 1) for life in half_lives]
    counts += [np.bincount(items, np.exp2(-ages / life), n_items + 1) for life in half_lives[:4:3]]
    oldest, newest = np.zeros(n_items + 1, np.int64), np.full(n_items + 1, now + 1)
    np.maximum.at(oldest, items, ages)
    np.minimum.at(newest, items, ages)
    oldest[oldest == 0] = now + 1
    logs = [*(np.log(count + 0.2) for count in counts), np.log(oldest + 30), np.log(newest + 30)]
    # A hit's latest counts are precise and a rare item's are noise, so hits get their own slopes.
    logs += [np.log(count + 10) for count in counts[: len(half_lives)]]
    return np.column_stack(logs).astype(np.float32)


def count_statistics(openings: Openings, now: int, appeal: Floats, contents: Floats) -> Statistics:
    n_items = len(contents)
    past = (openings.ticks < now) & (openings.ticks >= now - MOST_LINKED_EVENTS)
    users, items, firsts = openings.users[past], openings.items[past], openings.is_first[past]
    audiences = np.bincount(items[firsts], minlength=n_items)
    shares = ((audiences + 0.5) / (audiences + 0.5).sum()).astype(np.float32)

    moved = (np.diff(items, prepend=-1) != 0) | (np.diff(users, prepend=-1) != 0)
    follows = _pairs(users[moved], items[moved], n_items, 0.5 ** np.arange(FOLLOWS_WINDOW))
    nearness = 1 / (1 + np.arange(TOGETHER_WINDOW) / 10)
    together = _pairs(users[firsts], items[firsts], n_items, nearness / nearness.sum())
    links = _strongest(follows + 0.3 * follows.T, shares), _strongest(together + together.T, shares)
    traits = appeal[:n_items, [0, 2]]
    return Statistics(shares, *links, contents, traits - shares @ traits)


def _pairs(users: Ints, items: Ints, n_items: int, weights: Floats) -> sparse.csr_array:
    """(items, items): weights[k] for each time that one came k + 1 places after the other."""
    # Each event's window of later ones is a row, and a product adds the rows up by item. That
    # needs no sort, unlike a list of pairs.
    window, n = len(weights), len(items)
    later_users, later_items = (
        sliding_window_view(np.append(own, [-1] * (window + 1)).astype(np.int32)[1:], window)[:n]
        for own in (users, items)
    )
    same = later_users == users[:, None].astype(np.int32)
    amounts = np.broadcast_to(weights.astype(np.float32), same.shape)[same]
    offsets = offsets_of(same.sum(axis=1)).astype(np.int32)
    windows = sparse.csr_array((amounts, later_items[same], offsets), (n, n_items))
    by_item = sparse.csc_array(
        (np.ones(n, np.float32), items.astype(np.int32), np.arange(n + 1, dtype=np.int32)),
        (n_items, n),
    )
    return by_item.tocsr() @ windows


def _strongest(counts: sparse.csr_array, shares: Floats) -> Links:
    counts = sparse.csr_array(counts)
    rows, width = owners_of(counts.indptr), min(LINKS_KEPT, len(shares))
    chances = counts.data / (counts.sum(axis=1) + LINK_PRIOR)[rows]
    # By chance alone the links would all go to hits, and by lift alone to flukes.
    worth = (chances / shares[counts.indices] ** 0.25).astype(np.float32)
    order = np.argsort((rows << 32) - worth.view(np.int32))  # positive floats sort as their bits
    places = np.arange(len(rows)) - counts.indptr[rows]
    kept, cells = order[places < width], (rows[places < width], places[places < width])
    links = Links(
        np.zeros((len(shares), width), np.int32), np.zeros((len(shares), width), np.float32)
    )
    links.items[cells], links.chances[cells] = counts.indices[kept], chances[kept]
    return links
