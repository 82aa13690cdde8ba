"""The log as the models get it: every event, with its type and weight."""

from dataclasses import dataclass
from typing import Self

from app.data import splits
from app.data.events import Arrivals, Events
from app.data.visits import Visits, cut_visits, join


@dataclass(frozen=True)
class Log:
    visits: Visits
    weightless: Events  # those of weight 0, such as impressions, which make no visit

    @classmethod
    def of(cls, events: Events, arrivals: Arrivals, gap: int) -> Self:
        opened = events.weights > 0
        return cls(cut_visits(events.take(opened), arrivals, gap), events.take(~opened))

    @classmethod
    def empty(cls) -> Self:
        return cls.of(Events.empty(), Arrivals.empty(), gap=0)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """From those of ascending ranges of users."""
        visits = join([part.visits for part in parts])
        return cls(visits, Events.join([part.weightless for part in parts]))

    def before(self, moment: int) -> Self:
        weightless = self.weightless.take(self.weightless.starts < moment)
        return type(self)(splits.before(self.visits, moment), weightless)

    def of_known_items(self, n_items: int) -> Self:
        """Without the events on items that came after the first `n_items`."""
        visits = self.visits
        if visits.items.max(initial=-1) >= n_items:
            visits = splits.keep(visits, kept_events=visits.items < n_items)
        return type(self)(visits, self.weightless.take(self.weightless.items < n_items))
