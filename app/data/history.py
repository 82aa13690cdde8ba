"""As much of one user's log as a list needs. Its size is bounded, but for the items seen."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.arrays import Ints, distinct, first_times, offsets_of
from app.data.events import UNTYPED, Arrivals, Events
from app.data.log import Log
from app.data.openings import FirstOpenings, Openings

# The quick model reads 500 openings back, and the rest show where the current session starts.
WINDOW = 1_000


@dataclass(frozen=True, eq=False)
class History:
    openings: Openings  # the latest WINDOW
    weightless: Events  # likewise
    seen: Ints  # every item that they have ever opened, ascending

    def __len__(self) -> int:
        return len(self.openings)

    def followed_by(self, items: Ints, now: int) -> Self:
        """As if they had just opened these too."""
        if len(items) == 0:
            return self
        earlier = self.openings
        moment = max(now, earlier.times.max(initial=0))
        is_first = first_times(np.zeros_like(items), items) & ~np.isin(items, self.seen)
        openings = Openings(
            offsets=np.array([0, len(earlier) + len(items)]),
            items=np.append(earlier.items, items),
            times=np.append(earlier.times, np.full(len(items), moment)),
            types=np.append(earlier.types, np.full(len(items), UNTYPED)),
            weights=np.append(earlier.weights, np.ones(len(items))),
            is_first=np.append(earlier.is_first, is_first),
        )
        return replace(self, openings=openings, seen=distinct(np.append(self.seen, items)))


def histories_of(log: Log, user_keys: Ints) -> list[History]:
    """One for each key, which need not be in the log."""
    openings = Openings.of(log.visits)
    starts = openings.offsets[np.searchsorted(log.visits.user_keys, user_keys, "left")]
    stops = openings.offsets[np.searchsorted(log.visits.user_keys, user_keys, "right")]

    order = np.lexsort((log.weightless.starts, log.weightless.users))
    weightless_starts = np.searchsorted(log.weightless.users[order], user_keys, "left")
    weightless_stops = np.searchsorted(log.weightless.users[order], user_keys, "right")

    histories = []
    for user, (start, stop) in enumerate(zip(starts.tolist(), stops.tolist(), strict=True)):
        weightless = order[weightless_starts[user] : weightless_stops[user]]
        histories.append(
            History(
                openings=openings.of_one_user(max(start, stop - WINDOW), stop),
                weightless=log.weightless.take(weightless[-WINDOW:]),
                seen=np.sort(openings.items[start:stop][openings.is_first[start:stop]]),
            )
        )
    return histories


[NO_HISTORY] = histories_of(Log.empty(), np.zeros(1, np.int64))


@dataclass(frozen=True)
class Tail:
    """The latest rows of one long log. New rows are added to it, so the rest is not read again."""

    user_key: int
    events: Events
    arrivals: Arrivals
    first_openings: FirstOpenings  # of the whole log

    def extended(self, events: Events, arrivals: Arrivals) -> Self:
        """With rows that it does not hold yet, which may be of any age."""
        opened, arrived = events.weights > 0, arrivals.weights > 0
        first_openings = self.first_openings.plus(
            np.append(events.items[opened], arrivals.items[arrived]),
            np.append(events.starts[opened], arrivals.starts.repeat(arrivals.sizes)[arrived]),
        )
        return replace(
            self,
            events=_latest_events(Events.join([self.events, events])),
            arrivals=_latest_arrivals(Arrivals.join([self.arrivals, arrivals])),
            first_openings=first_openings,
        )

    def history(self, gap: int) -> History:
        log = Log.of(self.events, self.arrivals, gap)
        [history] = histories_of(log, np.array([self.user_key]))
        openings, first = history.openings, self.first_openings
        first_opened_at = first.times[np.searchsorted(first.items, openings.items)]
        is_first = openings.is_first & (openings.times == first_opened_at)
        return replace(history, openings=replace(openings, is_first=is_first), seen=first.items)


def _latest_events(events: Events) -> Events:
    order = np.lexsort((events.identities, events.starts))
    opened = events.weights[order] > 0
    return events.take(np.append(order[opened][-WINDOW:], order[~opened][-WINDOW:]))


def _latest_arrivals(arrivals: Arrivals) -> Arrivals:
    newest_first = np.lexsort((arrivals.identities, arrivals.starts))[::-1]
    newest_first = newest_first[arrivals.sizes[newest_first] > 0]
    later_items = offsets_of(arrivals.sizes[newest_first])[:-1]
    return arrivals.take(newest_first[later_items < WINDOW][::-1])
