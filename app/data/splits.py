"""Ways to hold back the later part of a log."""

import numpy as np

from app.arrays import Bools, offsets_of, owners_of, sum_runs
from app.data.visits import Visits


def keep(visits: Visits, kept: Bools, kept_events: Bools | None = None) -> Visits:
    """Only these visits, and of their events only these. Users left with none are dropped."""
    events = kept[owners_of(visits.item_offsets)]
    if kept_events is not None:
        events &= kept_events
    counts = sum_runs(kept.astype(np.int64), visits.offsets)
    sizes = sum_runs(events.astype(np.int64), visits.item_offsets)
    by_visit = visits.starts[kept], visits.ends[kept], visits.posted[kept], offsets_of(sizes[kept])
    by_event = visits.items[events], visits.item_times[events], visits.weights[events]
    return Visits(
        visits.user_keys[counts > 0], offsets_of(counts[counts > 0]), *by_visit, *by_event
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
