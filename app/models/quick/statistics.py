"""Counts what the quick model needs from the log."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from app.arrays import Floats, Ints, batches, offsets_of
from app.data.openings import Openings
from app.models.quick.features import Links, Statistics

N_APPEAL_FEATURES = 16
LINKS_KEPT = 100
TOGETHER_WINDOW, FOLLOWS_WINDOW = 40, 4
MOST_LINKED_EVENTS = 600_000
BLOCK_PAIRS = 400_000  # few enough to stay in cache
# Added before a logarithm is taken: to counts, to ages in events, and to tell hits apart.
COUNT_PRIOR, AGE_PRIOR, HIT_COUNT = 0.2, 30, 10
REPEAT_POWER = 1.5  # however often one person opens an item, it adds up to under three people
# An item's links are weighed as if it had this many more users who link to nothing.
LINK_PRIOR = 30.0


def _appeal_features(
    openings: Openings, cuts: Sequence[int], n_items: int
) -> Iterator[Floats]:  # (items, features) before each cut
    """Popularity at several time scales, and age. The blank item has just been opened, once."""
    half_lives = np.array([np.inf, *(max(len(openings), 1) / 5**step for step in range(1, 6))])
    n_by_user, half_lives = len(half_lives), np.append(half_lives, half_lives[[0, 3]])
    counts = np.zeros((len(half_lives), n_items))  # first openings, and then all of them
    first, last = np.full(n_items, cuts[-1]), np.full(n_items, -1)
    for start, now in pairwise([0, *cuts]):
        new = np.flatnonzero((openings.ticks >= start) & (openings.ticks < now))
        counts *= np.exp2((start - now) / half_lives)[:, None]
        for rows, events in (
            (slice(n_by_user), new[openings.is_first[new]]),
            (slice(n_by_user, None), new),
        ):
            items, ages = openings.items[events], (now - openings.ticks[events]).astype(np.float32)
            says = 1 / (1 + openings.repeats[events]) ** REPEAT_POWER
            for count, life in zip(counts[rows], half_lives[rows].tolist(), strict=True):
                count += np.bincount(items, says * np.exp2((ages / -life).clip(min=-60)), n_items)
        np.minimum.at(first, items, openings.ticks[new])
        np.maximum.at(last, items, openings.ticks[new])
        counts[:, -1], first[-1], last[-1] = np.exp2(-1 / half_lives), now - 1, now - 1
        oldest, newest = now - np.minimum(first, last), now - last
        # A hit's latest counts are precise and a rare item's are noise: hits get their own slopes.
        features = (
            counts + COUNT_PRIOR,
            oldest + AGE_PRIOR,
            newest + AGE_PRIOR,
            counts[:n_by_user] + HIT_COUNT,
        )
        yield np.log(np.vstack(features, dtype=np.float32)).T.copy()


def count_statistics(
    openings: Openings, cuts: Sequence[int], contents: Floats
) -> Iterator[tuple[Floats, Statistics]]:
    """The appeal features and the statistics before each of these ascending ticks."""
    n_items = int(openings.items.max(initial=-1)) + 2  # with the blank one
    start = min(cuts[-1] - MOST_LINKED_EVENTS, cuts[0] - MOST_LINKED_EVENTS // 2)
    past = np.flatnonzero(openings.ticks >= start)
    users, items = openings.users[past], openings.items[past]
    moves = past[(np.diff(items, prepend=-1) != 0) | (np.diff(users, prepend=-1) != 0)]
    firsts, spans = past[openings.is_first[past]], list(pairwise([start, *cuts]))
    nearness = 1 / (1 + np.arange(TOGETHER_WINDOW) / 10)
    counted = (
        _appeal_features(openings, cuts, n_items),
        _pairs(openings, moves, spans, n_items, 0.5 ** np.arange(FOLLOWS_WINDOW)),
        _pairs(openings, firsts, spans, n_items, nearness / nearness.sum()),
    )
    for now, appeal, precedes, together in zip(cuts, *counted, strict=True):
        audiences = np.bincount(openings.items[firsts[openings.ticks[firsts] < now]], None, n_items)
        shares = ((audiences + 0.5) / (audiences + 0.5).sum()).astype(np.float32)
        both_ways = precedes.T + 0.3 * precedes, together + together.T
        traits = appeal[:, [0, 2]]
        traits[-1] = np.log(COUNT_PRIOR)  # with no events
        follows, shared = (_strongest(counts, shares) for counts in both_ways)
        yield (
            appeal,
            Statistics(
                shares=shares,
                traits=traits - shares @ traits,
                follows=follows,
                together=shared,
                contents=contents,
            ),
        )


def _pairs(
    openings: Openings, events: Ints, spans: list[tuple[int, int]], n_items: int, weights: Floats
) -> Iterator[sparse.csr_array]:
    """(items, items) up to each span's end: weights[k] whenever the column's item came k + 1 of
    these events before the row's.
    """
    items, ticks = openings.items[events].astype(np.int32), openings.ticks[events]
    window = len(weights)
    counts = np.bincount(openings.users[events])
    depths = np.minimum(np.arange(len(events)) - offsets_of(counts)[:-1].repeat(counts), window)
    earlier = sliding_window_view(np.pad(items, (window, 0)), window)
    total = sparse.csr_array((n_items, n_items), dtype=np.float32)
    for start, stop in spans:
        in_span = np.flatnonzero((ticks >= start) & (ticks < stop))
        by_item = in_span[np.argsort(items[in_span], kind="stable")]
        offsets = offsets_of(np.bincount(items[by_item], minlength=n_items))
        blocks = [total[:0]]
        for rows in batches(np.diff(offsets) * window, BLOCK_PAIRS):
            ends = offsets[rows[0] : rows[-1] + 2]
            block = by_item[ends[0] : ends[-1]]
            blocks.append(
                _add_windows(earlier[block], depths[block], ends - ends[0], weights, n_items)
            )
        yield (total := total + sparse.vstack(blocks, format="csr"))


def _add_windows(
    windows: Ints,  # (events, window) the items before each event, oldest first
    depths: Ints,  # (events,) how many of those are the same user's
    offsets: Ints,  # (rows + 1,) the events that add up to each row
    weights: Floats,
    n_items: int,
) -> sparse.csr_array:
    """A product adds the windows up with no sort, unlike a list of pairs."""
    real = np.arange(len(weights), dtype=np.int8)[::-1] < depths[:, None].astype(np.int8)
    amounts = np.broadcast_to(weights[::-1].astype(np.float32), real.shape)[real]
    by_event = amounts, windows[real], offsets_of(depths).astype(np.int32)
    by_row = (
        np.ones(len(real), np.float32),
        np.arange(len(real), dtype=np.int32),
        offsets.astype(np.int32),
    )
    adding = sparse.csr_array(by_row, (len(offsets) - 1, len(real)))
    return adding @ sparse.csr_array(by_event, (len(real), n_items))


def _strongest(counts: sparse.csr_array, shares: Floats) -> Links:
    counts = sparse.csr_array(counts)
    sizes = np.diff(counts.indptr)
    probabilities = counts.data / (counts.sum(axis=1) + LINK_PRIOR).repeat(sizes)
    # By probability alone the links would all go to hits, and by lift alone to flukes.
    worth = probabilities * (shares**-0.25)[counts.indices]
    is_kept = (sizes <= LINKS_KEPT).repeat(sizes)
    for row in np.flatnonzero(sizes > LINKS_KEPT).tolist():
        start, stop = counts.indptr[row : row + 2]
        is_kept[start + np.argpartition(worth[start:stop], -LINKS_KEPT)[-LINKS_KEPT:]] = True
    return Links(
        offsets=offsets_of(sizes.clip(max=LINKS_KEPT)),
        items=counts.indices[is_kept].astype(np.int32),
        probabilities=probabilities[is_kept].astype(np.float32),
    )
