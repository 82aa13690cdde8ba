"""The log as the models get it: every event, with its type, weight and rating."""

from dataclasses import dataclass, field
from typing import Self

from app.data import splits
from app.data.events import Arrivals, Events
from app.data.opinions import opinions_among
from app.data.visits import Visits, cut_visits, join


@dataclass(frozen=True)
class Log:
    visits: Visits
    # Those of weight 0, such as impressions, make no visit. Nor do the dislikes among the opinions.
    weightless: Events = field(default_factory=Events.empty)
    opinions: Events = field(default_factory=Events.empty)

    @classmethod
    def of(cls, events: Events, arrivals: Arrivals, gap: int) -> Self:
        return cls(
            visits=cut_visits(events.take(events.weights > 0), arrivals, gap),
            weightless=events.take(events.weights == 0),
            opinions=opinions_among(events),
        )

    @classmethod
    def empty(cls) -> Self:
        return cls.of(Events.empty(), Arrivals.empty(), gap=0)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """From those of ascending ranges of users."""
        return cls(
            visits=join([part.visits for part in parts]),
            weightless=Events.join([part.weightless for part in parts]),
            opinions=Events.join([part.opinions for part in parts]),
        )

    def before(self, moment: int) -> Self:
        return type(self)(
            visits=splits.before(self.visits, moment),
            weightless=self.weightless.take(self.weightless.starts < moment),
            opinions=self.opinions.take(self.opinions.starts < moment),
        )

    def latest(self, most_openings: int) -> Self:
        visits = splits.latest(self.visits, most_openings)
        if visits is self.visits:
            return self
        start = visits.item_times.min()
        return type(self)(
            visits=visits,
            weightless=self.weightless.take(self.weightless.starts >= start),
            opinions=self.opinions.take(self.opinions.starts >= start),
        )

    def of_known_items(self, n_items: int) -> Self:
        """Without the events on items that came after the first `n_items`."""
        visits = self.visits
        if visits.items.max(initial=-1) >= n_items:
            visits = splits.keep(visits, kept_events=visits.items < n_items)
        return type(self)(
            visits=visits,
            weightless=self.weightless.take(self.weightless.items < n_items),
            opinions=self.opinions.take(self.opinions.items < n_items),
        )
