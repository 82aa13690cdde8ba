"""How fast users tire of an item that is served day after day, learned from the lists served.

A list's order already allows for some fatigue. If that was right, then at any one position an item
is opened as often whether it is fresh or stale. What difference remains is the correction.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from app import times
from app.data.served import (
    REMEMBERED_DAYS,
    SEEN_PLACES,
    USUAL_FATIGUE,
    Outcome,
    ServedList,
    staleness,
)

PRIOR_SPREAD = 0.2
LEAST_FATIGUE, MOST_FATIGUE = 0.03, 3.0  # with none at all, nothing new would ever be tried

Showing = tuple[int, float, float, bool]  # position, staleness, the fatigue allowed for, opened


def learn_fatigue(
    users: Iterable[tuple[Sequence[ServedList], Sequence[Outcome]]], today: int
) -> float:
    """From each user's lists and events, both in order of time."""
    showings = [one for lists, outcomes in users for one in _showings(lists, outcomes, today)]
    places, stale, allowed, opened = np.array(showings, float).reshape(-1, 4).T
    places, fatigue = places.astype(np.int64), USUAL_FATIGUE
    # Newton's method on a Poisson regression, with a level for each position.
    for _ in range(10 if opened.any() else 0):
        odds = np.exp((allowed - fatigue) * stale)
        totals = np.bincount(places, odds)[places]
        expected = np.bincount(places, opened)[places] * odds / totals
        centred = stale - np.bincount(places, odds * stale)[places] / totals
        slope = (expected - opened) @ stale - (fatigue - USUAL_FATIGUE) / PRIOR_SPREAD**2
        fatigue += slope / (expected @ centred**2 + 1 / PRIOR_SPREAD**2)
    return float(np.clip(fatigue, LEAST_FATIGUE, MOST_FATIGUE))


def _showings(
    lists: Sequence[ServedList], outcomes: Sequence[Outcome], today: int
) -> Iterator[Showing]:
    """Of items that the user had never opened, in their first default list of each recent day."""
    first_opened = {o.item_key: o.time for o in reversed(outcomes) if o.weight > 0}
    lists = [one for one in lists if not one.exported]
    by_day = {one.served_at // times.DAY: one for one in reversed(lists) if one.fatigue is not None}
    for day, served in by_day.items():
        if not 0 < today - day <= REMEMBERED_DAYS:
            continue
        earlier = ((day - one.served_at // times.DAY, one.item_keys) for one in lists)
        items, values = staleness([pair for pair in earlier if 0 < pair[0] <= REMEMBERED_DAYS])
        stale = dict(zip(items.tolist(), values.tolist(), strict=True))
        shown = np.frombuffer(served.item_keys, "<i4")[:SEEN_PLACES].tolist()
        for place, item in enumerate(shown, served.first_place):
            if (wait := first_opened.get(item, np.inf) - served.served_at) >= -times.SECOND:
                yield place, stale.get(item, 0), served.fatigue or 0, wait < times.DAY / 2
