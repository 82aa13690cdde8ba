"""Ways to keep a part of a log: its earlier or later events, or a sample of its users."""

import numpy as np

from app.arrays import Bools, offsets_of, owners_of, sum_runs
from app.data.visits import Visits

GOLDEN_RATIO_HASH = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / φ scatters close numbers widely
LEAST_SAMPLED_USERS = 50  # a few very long histories must not crowd out everyone else


def keep(
    visits: Visits, kept_visits: Bools | None = None, kept_events: Bools | None = None
) -> Visits:
    """Only these visits, and of their events only these. Users left with no visit are dropped."""
    kept = np.ones(len(visits.starts), bool) if kept_visits is None else kept_visits
    events = kept[owners_of(visits.item_offsets)]
    if kept_events is not None:
        events &= kept_events
    counts = sum_runs(kept.astype(np.int64), visits.offsets)
    sizes = sum_runs(events.astype(np.int64), visits.item_offsets)
    return Visits(
        user_keys=visits.user_keys[counts > 0],
        offsets=offsets_of(counts[counts > 0]),
        starts=visits.starts[kept],
        ends=visits.ends[kept],
        posted=visits.posted[kept],
        item_offsets=offsets_of(sizes[kept]),
        items=visits.items[events],
        item_times=visits.item_times[events],
        types=visits.types[events],
        weights=visits.weights[events],
    )


def split_time(visits: Visits, share: float) -> int:
    """The moment before which this share of the events lie."""
    moments = visits.item_times if len(visits.item_times) else visits.starts
    return int(np.quantile(moments, share, method="higher")) if len(moments) else 0


def before(visits: Visits, moment: int) -> Visits:
    """The log as it stood just before the moment."""
    earlier = keep(visits, visits.starts < moment, visits.item_times < moment)
    np.minimum(earlier.ends, moment, out=earlier.ends)
    return earlier


def since(visits: Visits, moment: int) -> Visits:
    return keep(visits, visits.ends >= moment, visits.item_times >= moment)


def latest(visits: Visits, most_events: int) -> Visits:
    if len(visits.items) <= most_events:
        return visits
    return since(visits, split_time(visits, 1 - most_events / len(visits.items)))


def sample_users(
    visits: Visits, *, least_visits: int = 1, most_users: int, most_visits: int
) -> Visits:
    """Users picked by a hash of their first visit's time, so that delivery order plays no part."""
    counts = np.diff(visits.offsets)
    users = np.flatnonzero(counts >= least_visits)
    shuffle = visits.starts[visits.offsets[users]].astype(np.uint64) * GOLDEN_RATIO_HASH
    users = users[np.argsort(shuffle, kind="stable")[:most_users]]
    has_room = offsets_of(counts[users])[:-1] < most_visits
    has_room[:LEAST_SAMPLED_USERS] = True
    return visits.take(np.sort(users[has_room]))
