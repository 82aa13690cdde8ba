"""Counts what the quick model needs from the log."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from app.arrays import Floats, Ints, offsets_of, owners_of
from app.nextitem.openings import Openings
from app.nextitem.quick import Links, Statistics

LINKS_KEPT = 100
TOGETHER_WINDOW, FOLLOWS_WINDOW = 40, 4
MOST_LINKED_EVENTS = 600_000
# An item's links are weighed as if it had this many more users who link to nothing.
LINK_PRIOR = 5.0


def _appeal_features(openings: Openings, now: int, n_items: int) -> Floats:  # (items + 1, features)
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


def count_statistics(
    openings: Openings, cuts: Sequence[int], contents: Floats
) -> Iterator[tuple[Floats, Statistics]]:
    """The appeal features and the statistics before each of these ascending ticks."""
    n_items = len(contents)
    start = min(cuts[-1] - MOST_LINKED_EVENTS, cuts[0] - MOST_LINKED_EVENTS // 2)
    past = np.flatnonzero(openings.ticks >= start)
    users, items = openings.users[past], openings.items[past]
    moves = past[(np.diff(items, prepend=-1) != 0) | (np.diff(users, prepend=-1) != 0)]
    firsts, spans = past[openings.is_first[past]], list(pairwise([start, *cuts]))
    nearness = 1 / (1 + np.arange(TOGETHER_WINDOW) / 10)
    counted = (
        _pairs(openings, moves, spans, n_items, 0.5 ** np.arange(FOLLOWS_WINDOW)),
        _pairs(openings, firsts, spans, n_items, nearness / nearness.sum()),
    )
    for now, precedes, together in zip(cuts, *counted, strict=True):
        audiences = np.bincount(openings.items[firsts[openings.ticks[firsts] < now]], None, n_items)
        shares = ((audiences + 0.5) / (audiences + 0.5).sum()).astype(np.float32)
        both_ways = precedes.T + 0.3 * precedes, together + together.T
        appeal = _appeal_features(openings, now, n_items)
        traits = appeal[:n_items, [0, 2]]
        follows, shared = (_strongest(counts, shares) for counts in both_ways)
        yield appeal, Statistics(shares, follows, shared, contents, traits - shares @ traits)


def _pairs(
    openings: Openings, events: Ints, spans: list[tuple[int, int]], n_items: int, weights: Floats
) -> Iterator[sparse.csr_array]:
    """(items, items) up to each span's end: weights[k] whenever the column's item came k + 1 of
    these events before the row's.
    """
    items, ticks, window = (
        openings.items[events].astype(np.int32),
        openings.ticks[events],
        len(weights),
    )
    counts = np.bincount(openings.users[events])
    depths = np.minimum(np.arange(len(events)) - offsets_of(counts)[:-1].repeat(counts), window)
    earlier = sliding_window_view(np.pad(items, (window, 0)), window)
    total = sparse.csr_array((n_items, n_items), dtype=np.float32)
    for start, stop in spans:
        # Each event's window of earlier ones is a row, and a product adds the rows up by item.
        # That needs no sort, unlike a list of pairs.
        own = np.flatnonzero((ticks >= start) & (ticks < stop))
        real = np.arange(window, dtype=np.int8)[::-1] < depths[own, None].astype(np.int8)
        amounts = np.broadcast_to(weights[::-1].astype(np.float32), real.shape)[real]
        offsets, rows = (
            offsets_of(depths[own]).astype(np.int32),
            np.arange(len(own) + 1, dtype=np.int32),
        )
        windows = sparse.csr_array((amounts, earlier[own][real], offsets), (len(own), n_items))
        by_item = sparse.csc_array(
            (np.ones(len(own), np.float32), items[own], rows), (n_items, len(own))
        )
        yield (total := total + by_item.tocsr() @ windows)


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
