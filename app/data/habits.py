"""How often each user has come, summed up at one moment. Times are in days."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app import times
from app.arrays import Bools, Floats, Ints, owners_of
from app.data.clock import Clock
from app.data.visits import Visits

HALF_LIVES = np.array([1, 4, 16, 64, 1_024])
RECENT, LASTING = 2, 3  # places among them


@dataclass(frozen=True)
class Habits:
    """Counts fade by each of HALF_LIVES. A user who had not come yet has only zeros."""

    visits: Floats  # (users, half-lives)
    active_days: Floats  # likewise
    ages: Floats  # (users,) since their first visit
    silences: Floats  # since their last

    @classmethod
    def of(cls, visits: Visits, moments: Ints | int, clock: Clock) -> Self:
        """From the visits up to the moment, which may be each user's own."""
        users, n_users = owners_of(visits.offsets), len(visits)
        moments = np.broadcast_to(moments, n_users)
        is_past = visits.starts <= moments[users]
        users, starts = users[is_past], visits.starts[is_past]
        since = (clock.read(moments)[users] - clock.read(starts)).clip(min=0)
        opens_day = (np.diff(users, prepend=-1) != 0) | (
            np.diff(starts // times.DAY, prepend=-1) != 0
        )
        fadings = np.exp2(-since / HALF_LIVES[:, None])
        ages, silences = np.zeros(n_users), np.zeros(n_users)
        np.maximum.at(ages, users, since)
        silences[users] = ages[users]
        np.minimum.at(silences, users, since)

        def counts(chosen: Bools | slice) -> Floats:
            sums = [np.bincount(users[chosen], part[chosen], n_users) for part in fadings]
            return np.column_stack(sums).astype(float)

        return cls(counts(slice(None)), counts(opens_day), ages, silences)

    @classmethod
    def of_nobody(cls) -> Self:
        return cls(*np.zeros((2, 0, len(HALF_LIVES))), *np.zeros((2, 0)))

    def __len__(self) -> int:
        return len(self.ages)

    def take(self, users: Ints | Bools) -> Self:
        return type(self)(**{name: column[users] for name, column in vars(self).items()})

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(
            **{
                name: np.concatenate([vars(part)[name] for part in parts])
                for name in vars(parts[0])
            }
        )

    @property
    def spans(self) -> Floats:  # (users, half-lives)
        """The days since their first visit, faded as the counts are."""
        return -np.expm1(-np.log(2) * self.ages[:, None] / HALF_LIVES) * HALF_LIVES / np.log(2)
