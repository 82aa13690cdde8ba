"""As much of one user's log as a list needs. It is bounded, but for the items seen or rated."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from app.arrays import Ints, distinct, first_times, offsets_of
from app.data.catalogue import NEVER
from app.data.events import IMPRESSION_CODE, UNTYPED, Arrivals, Events
from app.data.log import Log
from app.data.openings import FirstOpenings, Openings
from app.data.opinions import Opinions, last_words

# The quick model reads 500 openings back, and the rest show where the current session starts.
WINDOW = 1_000


@dataclass(frozen=True, eq=False)
class History:
    openings: Openings  # the latest WINDOW
    weightless: Events  # likewise
    opinions: Opinions
    seen: Ints  # every item that they have ever opened, ascending

    def __len__(self) -> int:
        return len(self.openings)

    @cached_property
    def passed_over(self) -> tuple[Ints, Ints]:
        """The items that they have been shown and have never opened, and how often each."""
        shown = self.weightless.items[self.weightless.types == IMPRESSION_CODE]
        if len(shown) == 0:
            return shown, shown
        return np.unique(shown[~np.isin(shown, self.seen)], return_counts=True)

    def without(self, item: int) -> Self:
        """As if they had never opened it."""
        kept = np.flatnonzero(self.openings.items != item)
        return replace(
            self, openings=self.openings.of_one_user(kept), seen=self.seen[self.seen != item]
        )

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


class _ByUser:
    """Events in order of user and time."""

    def __init__(self, events: Events) -> None:
        self._events = events.take(np.lexsort((events.starts, events.users)))

    def before(self, user_key: int, moment: int, most: int | None = None) -> Events:
        events = self._events
        if len(events) == 0:
            return events
        start, stop = np.searchsorted(events.users, [user_key, user_key + 1]).tolist()
        stop = start + int(np.searchsorted(events.starts[start:stop], moment))
        return events.take(np.arange(max(start, stop - most) if most else start, stop))


class Histories:
    """Cuts users' histories from a log, as they stand or as they once stood."""

    def __init__(self, log: Log) -> None:
        self.openings, self.user_keys = Openings.of(log.visits), log.visits.user_keys
        self._weightless, self._opinions = _ByUser(log.weightless), _ByUser(log.opinions)

    def of_user(self, user_key: int) -> History:
        """The user need not be in the log."""
        places = np.searchsorted(self.user_keys, [user_key, user_key + 1])
        start, stop = self.openings.offsets[places].tolist()
        return self._cut(user_key, start, stop, NEVER)

    def before(self, opening: int, moment: int) -> History:
        """With the same user's openings before that one, and other events before the moment."""
        user = self.openings.users[opening]
        return self._cut(self.user_keys[user], self.openings.offsets[user], opening, moment)

    def between(self, user_key: int, start: int, end: int) -> tuple[Opinions, Ints]:
        """What the user said of items, and which ones they were shown, from start to end."""
        said, shown = (
            part.before(user_key, end, WINDOW) for part in (self._opinions, self._weightless)
        )
        is_shown = (shown.starts >= start) & (shown.types == IMPRESSION_CODE)
        return Opinions.of(said), shown.items[is_shown]

    def _cut(self, user_key: int, start: int, stop: int, moment: int) -> History:
        openings = self.openings
        return History(
            openings=openings.of_one_user(np.arange(max(start, stop - WINDOW), stop)),
            weightless=self._weightless.before(user_key, moment, WINDOW),
            opinions=Opinions.of(self._opinions.before(user_key, moment)),
            seen=np.sort(openings.items[start:stop][openings.is_first[start:stop]]),
        )


def histories_of(log: Log, user_keys: Ints) -> list[History]:
    return list(map(Histories(log).of_user, user_keys.tolist()))


[NO_HISTORY] = histories_of(Log.empty(), np.zeros(1, np.int64))


@dataclass(frozen=True)
class Tail:
    """The latest rows of one long log. New rows are added to it, so the rest is not read again."""

    user_key: int
    events: Events
    arrivals: Arrivals
    first_openings: FirstOpenings  # of the whole log
    opinions: Events  # likewise: the latest on each item
    standing: Opinions  # those of them that stand

    def extended(self, events: Events, arrivals: Arrivals) -> Self:
        """With rows that it does not hold yet, which may be of any age."""
        opened, arrived = events.weights > 0, arrivals.weights > 0
        first_openings = self.first_openings.plus(
            np.append(events.items[opened], arrivals.items[arrived]),
            np.append(events.starts[opened], arrivals.starts.repeat(arrivals.sizes)[arrived]),
        )
        opinions, standing = self.opinions, self.standing
        if len(said := events.take(~np.isnan(events.opinions))):
            opinions = last_words(Events.join([opinions, said]))
            standing = Opinions.of(opinions)
        return replace(
            self,
            opinions=opinions,
            standing=standing,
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
        return replace(
            history,
            openings=replace(openings, is_first=is_first),
            opinions=self.standing,
            seen=first.items,
        )


def _latest_events(events: Events) -> Events:
    order = np.lexsort((events.identities, events.starts))
    opened, weightless = order[events.weights[order] > 0], order[events.weights[order] == 0]
    return events.take(np.append(opened[-WINDOW:], weightless[-WINDOW:]))


def _latest_arrivals(arrivals: Arrivals) -> Arrivals:
    newest_first = np.lexsort((arrivals.identities, arrivals.starts))[::-1]
    newest_first = newest_first[arrivals.sizes[newest_first] > 0]
    later_items = offsets_of(arrivals.sizes[newest_first])[:-1]
    return arrivals.take(newest_first[later_items < WINDOW][::-1])
