"""Forecasts each user's visits from their habit, by what followed such habits in earlier weeks.

The return-time model cannot do this: its base rate never fades, so in it nobody ever leaves.
"""

from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from app import times
from app.arrays import Floats, distinct, owners_of
from app.data.clock import Clock, learn_clock
from app.data.habits import Habits
from app.data.splits import sample_users
from app.data.visits import Visits
from app.models.corpus import Corpus
from app.models.forecast.regression import Regression
from app.models.interface import Model, Models

WEEK = 7
CUTS, CUTS_HALF_LIFE = 12, 4.0  # a week apart
MOST_USERS, MOST_VISITS = 25_000, 1_000_000
LEAST_OPEN_SHARE = 0.7  # of the time after a cut; outages take the rest
UPTIME_DAYS, LEAST_UPTIME = 56, 0.5


class Outlook(NamedTuple):
    """Each has a row for each user."""

    visits: Floats  # in the next 7 days
    active_days: Floats
    chance_7_days: Floats  # of at least one visit, if there is no outage
    chance_28_days: Floats


@dataclass(frozen=True)
class Forecaster(Model):
    """With its defaults it goes by each user's recent rate."""

    NAME, FORMAT = "forecaster", 1

    clock: Clock = field(default_factory=Clock)  # it stops in outages, and has no rhythm
    uptime: float = 1.0  # the share of a week that is usually free of outages
    visits: Regression = field(default_factory=lambda: Regression("visits"))
    active_days: Regression = field(default_factory=lambda: Regression("days"))
    chance_7_days: Regression = field(default_factory=lambda: Regression("chance"))
    chance_28_days: Regression = field(default_factory=lambda: Regression("chance"))

    @classmethod
    def fit(cls, corpus: Corpus, models: Models) -> Self:
        until = min(corpus.log.visits.newest, corpus.now)
        return cls.of(corpus.typical_visits, until, corpus.recipe.visit_rules.gap)

    @classmethod
    def of(cls, visits: Visits, until: int, gap: int) -> Self:
        clock = Clock(outages=learn_clock(visits, gap).outages)
        visits = sample_users(visits, most_users=MOST_USERS, most_visits=MOST_VISITS)
        week, month = (_cases(visits, until, clock, days) for days in (WEEK, 4 * WEEK))
        return cls(
            clock=clock,
            uptime=_uptime(clock, until),
            visits=Regression.fit("visits", week.habits, week.days, week.visits, week.weights),
            active_days=Regression.fit(
                "days", week.habits, week.days, week.active_days, week.weights
            ),
            chance_7_days=Regression.fit(
                "chance", week.habits, week.days, week.visits > 0, week.weights
            ),
            chance_28_days=Regression.fit(
                "chance", month.habits, month.days, month.visits > 0, month.weights
            ),
        )

    def outlook(self, visits: Visits, moment: int) -> Outlook:
        habits = Habits.of(visits, moment, self.clock)
        expected = self.visits.predict(habits, WEEK)
        days = np.minimum(self.active_days.predict(habits, WEEK), expected.clip(max=WEEK))
        weekly = np.minimum(self.chance_7_days.predict(habits, WEEK), expected)
        monthly = np.maximum(self.chance_28_days.predict(habits, 4 * WEEK), weekly)
        return Outlook(self.uptime * expected, self.uptime * days, weekly, monthly)

    def scores(self, *_: object, **__: object) -> None:
        """It says nothing of items."""


def _uptime(clock: Clock, until: int) -> float:
    """Outages that recur will cost next week too. The longest may have been one of a kind."""
    since = until - UPTIME_DAYS * times.DAY
    outages = clock.outages[clock.outages[:, 1] > since].clip(min=since)
    lengths = np.sort(outages[:, 1] - outages[:, 0]) / times.DAY
    if len(lengths) < 2:
        return 1.0
    lengths[-1] = lengths[-2]
    return max(1 - float(lengths.sum()) / UPTIME_DAYS, LEAST_UPTIME)


class _Cases(NamedTuple):
    """Users' habits at earlier cuts, and what they did in the days after."""

    habits: Habits
    days: Floats  # less any outage
    weights: Floats
    visits: Floats
    active_days: Floats


def _cases(visits: Visits, until: int, clock: Clock, span: int) -> _Cases:
    # In a log's first week everyone looks like a newcomer.
    first = visits.starts.min(initial=until) + WEEK * times.DAY
    cuts = np.arange(until - span * times.DAY, first, -WEEK * times.DAY)
    open_days = clock.read(cuts + span * times.DAY) - clock.read(cuts)
    usable = (
        pair for pair in zip(cuts, open_days, strict=True) if pair[1] >= LEAST_OPEN_SHARE * span
    )
    users, habits, columns = owners_of(visits.offsets), [Habits.of_nobody()], [np.zeros((4, 0))]
    for number, (cut, days) in enumerate(islice(usable, CUTS)):
        before, day_after = Habits.of(visits, cut, clock), (visits.starts - cut - 1) // times.DAY
        is_inside, had_come = (day_after >= 0) & (day_after < span), before.visits[:, -1] > 0
        user_days = distinct((users * span + day_after)[is_inside])
        counts = (
            np.bincount(part, minlength=len(visits))
            for part in (users[is_inside], user_days // span)
        )
        weight = 0.5 ** (number / CUTS_HALF_LIFE)
        habits.append(before.take(had_come))
        columns.append(np.array(np.broadcast_arrays(days, weight, *counts))[:, had_come])
    return _Cases(Habits.join(habits), *np.hstack(columns))
