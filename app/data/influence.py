"""Keeps any one id, such as a crawler or a shared login, from steering other people's lists."""

import numpy as np

from app import times
from app.arrays import Bools, Floats, Ints, first_times, owners_of, paired
from app.data import splits
from app.data.log import Log
from app.data.visits import Visits

# An outsized id has this many times the events, items or events in a day of the busiest users.
# Those are the ones who come next after the top hundredth, or after the first in a small log.
OUTSIZED_FACTOR, TOP_SHARE = 3, 0.01
USUAL_IN_ALL, USUAL_IN_A_DAY = 500, 100  # so many never make an id outsized
LEAST_USERS = 6  # among fewer, there is no telling what is usual
# An event this long before the log got under way has a wrong date.
STRAY_AGE = 5 * 365 * times.DAY
MOST_COUNTED_REPEATS = 3


def _after_the_top(values: Ints) -> int:
    return int(np.sort(values)[::-1][min(int(np.ceil(TOP_SHARE * len(values))), len(values) - 1)])


def is_outsized(visits: Visits) -> Bools:  # (users,)
    if len(visits) < LEAST_USERS:
        return np.zeros(len(visits), bool)
    users, days = owners_of(visits.offsets), visits.starts // times.DAY
    firsts = np.flatnonzero((np.diff(users, prepend=-1) != 0) | (np.diff(days, prepend=-1) != 0))
    by_day = np.diff(visits.item_offsets[np.append(firsts, len(days))])
    busiest_days = np.zeros(len(visits), np.int64)
    np.maximum.at(busiest_days, users[firsts], by_day)
    owners = owners_of(visits.event_offsets)
    n_items = np.bincount(owners[first_times(owners, visits.items)], minlength=len(visits))
    return (
        _stands_out(np.diff(visits.event_offsets), USUAL_IN_ALL)
        | _stands_out(n_items, USUAL_IN_ALL)
        | _stands_out(busiest_days, USUAL_IN_A_DAY)
    )


def _stands_out(counts: Ints, usual: int) -> Bools:
    return counts > max(OUTSIZED_FACTOR * _after_the_top(counts), usual)


def earliest_believed(visits: Visits) -> int:
    if len(visits) == 0:
        return 0
    under_way = -_after_the_top(-visits.starts[visits.offsets[:-1]])
    return under_way - STRAY_AGE


def shared_part(log: Log) -> Log:
    """What may shape everyone's lists: all but the outsized ids, and events with stray dates."""
    visits, is_left_out = log.visits, is_outsized(log.visits)
    is_kept = ~is_left_out[owners_of(visits.offsets)] & (visits.starts >= earliest_believed(visits))
    if is_kept.all():
        return log
    left_out = visits.user_keys[is_left_out]
    return Log(
        visits=splits.keep(visits, is_kept),
        weightless=log.weightless.take(~np.isin(log.weightless.users, left_out)),
        opinions=log.opinions.take(~np.isin(log.opinions.users, left_out)),
    )


def popularity(visits: Visits) -> Floats:  # by item key
    """The summed weight of each item's events, with only a few repeats counted for each user."""
    pairs = paired(owners_of(visits.event_offsets), visits.items)
    _, places, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    shares = np.minimum(MOST_COUNTED_REPEATS / counts, 1)[places]
    return np.bincount(visits.items, visits.weights * shares).astype(np.float64)
