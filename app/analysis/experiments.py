"""Randomised trials: how the arms compare."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from app import times
from app.analysis.intervals import Estimate
from app.analysis.sequences import Mean, adjusted
from app.arrays import Bools, Floats, Ints, distinct, owners_of
from app.data.clock import Clock
from app.data.habits import RECENT, Habits
from app.data.visits import Visits
from app.recommend.arms import MEASURES, Measure

MOST_DAYS = 2**16


@dataclass(frozen=True)
class Outcomes:
    """What each assigned user did afterwards, and what was known of them before."""

    followed: Floats  # days since they were assigned
    exposures: Floats  # days in which a visit counts
    visits: Floats
    active_days: Floats  # among the whole 24 hours since
    first_back: Floats  # days
    covariates: Floats  # (users, covariates)

    @classmethod
    def of(cls, user_keys: Ints, assigned_at: Ints, visits: Visits, until: int, gap: int) -> Self:
        """`visits` are those of these users, whose keys ascend.

        The visit in which a user was assigned is no return, so counting starts a visit gap later.
        """
        n_users, places = len(user_keys), np.searchsorted(user_keys, visits.user_keys)
        users = places[owners_of(visits.offsets)]
        followed = (until - assigned_at).clip(min=0) / times.DAY
        waits = visits.starts - assigned_at[users]
        counted = (waits > gap) & (visits.starts <= until)
        users, waits = users[counted], waits[counted] / times.DAY
        first_back = np.full(n_users, np.inf)
        np.minimum.at(first_back, users, waits)
        days = np.ceil(waits).astype(np.int64)
        user_days = distinct((users * MOST_DAYS + days)[days <= followed[users]])

        known = _covariates(Habits.of(visits, assigned_at[places], Clock()))
        covariates = np.zeros((n_users, known.shape[1]))
        covariates[places] = known
        return cls(
            followed=followed,
            exposures=(followed - gap / times.DAY).clip(min=0),
            visits=np.bincount(users, minlength=n_users).astype(float),
            active_days=np.bincount(user_days // MOST_DAYS, minlength=n_users).astype(float),
            first_back=first_back,
            covariates=covariates,
        )

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(
            *(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0]))
        )

    def take(self, users: Ints | Bools) -> Self:
        return type(self)(*(column[users] for column in vars(self).values()))

    def totals_and_amounts(self, measure: Measure) -> tuple[Floats, Floats]:
        """The measure is the sum of the first over the sum of the second."""
        if measure == "active_days":
            return self.active_days, np.floor(self.followed)
        if measure == "visits_per_day":
            return self.visits, self.exposures
        days = 7 if measure == "back_within_7_days" else 28
        is_judged = (self.followed >= days).astype(float)
        return is_judged * (self.first_back <= days), is_judged


def _covariates(habits: Habits) -> Floats:
    """All are 0 for someone who had never come."""
    day_rates, visit_rates = (
        part / (habits.spans + 7) for part in (habits.active_days, habits.visits)
    )
    had_come = habits.visits[:, -1] > 0
    freshness = had_come / (1 + habits.silences / 7)
    roots = np.sqrt(day_rates)
    return np.column_stack(
        [
            day_rates[:, RECENT],
            freshness,
            day_rates,
            roots,
            visit_rates,
            np.log1p(habits.ages),
            had_come,
        ]
    )


@dataclass(frozen=True)
class Arm:
    name: str
    users: int
    measures: dict[str, Estimate | None]  # None until users have been followed that long
    against: str | None  # the arm that it is compared with
    differences: dict[str, Estimate | None]  # this arm less that one


@dataclass(frozen=True)
class Trial:
    """The arms of one randomisation. The first is the one that the others are compared with."""

    names: Sequence[str]
    arm_of: Ints  # (users,) places among the names
    outcomes: Outcomes

    @property
    def sizes(self) -> list[int]:
        return np.bincount(self.arm_of, minlength=len(self.names)).tolist()

    def means(self, measure: Measure, is_adjusted: bool = True) -> list[Mean | None]:
        """Everyone assigned counts, whether or not they ever came back."""
        totals, amounts = self.outcomes.totals_and_amounts(measure)
        if is_adjusted:
            totals = adjusted(totals, amounts, self.outcomes.covariates)
        members = ((self.arm_of == arm) & (amounts > 0) for arm in range(len(self.names)))
        return [
            Mean.of(totals[own], amounts[own], self.outcomes.followed[own].sum() / 7)
            if own.any()
            else None
            for own in members
        ]

    def gap(self, one: Mean | None, other: Mean | None) -> Estimate | None:
        return one.minus(other).estimate(len(self.names) - 1) if one and other else None

    def arms(self) -> list[Arm]:
        plain, narrowed = ({m: self.means(m, flag) for m in MEASURES} for flag in (False, True))

        def level(mean: Mean | None, measure: Measure) -> Estimate | None:
            highest = np.inf if measure == "visits_per_day" else 1
            return mean.estimate(lowest=0, highest=highest) if mean else None

        return [
            Arm(
                name=name,
                users=size,
                measures={m: level(plain[m][arm], m) for m in MEASURES},
                against=self.names[0] if arm else None,
                differences={
                    m: self.gap(narrowed[m][arm], narrowed[m][0]) for m in MEASURES if arm
                },
            )
            for arm, (name, size) in enumerate(zip(self.names, self.sizes, strict=True))
        ]
