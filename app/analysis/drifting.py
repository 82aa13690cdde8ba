"""Who used to come, and has fallen furthest below their own habit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import xlogy

from app import times
from app.arrays import Floats, Ints
from app.data.artefacts import Artefact
from app.data.clock import Clock
from app.data.habits import HALF_LIVES, LASTING, RECENT, Habits
from app.data.visits import Visits

LEAST_ACTIVE_DAYS, LATELY = 3, 28
DAYS_PRIOR = 14  # so that a few days in a row are not yet a daily habit
LEAST_SILENCE, LEAST_MISSED_DAYS = 7, 2
# A silence of so many usual gaps leaves half of a habit; and half is where drifting starts.
HALVING_GAPS, DRIFTING_SHARE = 3, 0.5
LOST_HALF_LIFE = 180  # days; those who left long ago come after those who are leaving


@dataclass(frozen=True)
class Regulars(Artefact):
    """The users who have had a habit, at one moment. Rates are active days a day."""

    NAME, FORMAT = "regulars", 1

    moment: int
    user_keys: Ints
    usual_rates: Floats  # as of their last visit or LATELY days ago, whichever is higher
    recent_days: Floats  # in those days, faded
    recent_spans: Floats
    silences: Floats

    @classmethod
    def of(cls, visits: Visits, moment: int, clock: Clock) -> Self:
        last_visits = visits.starts[visits.offsets[1:] - 1].clip(max=moment)
        earlier = moment - LATELY * times.DAY
        last, then, now = (Habits.of(visits, at, clock) for at in (last_visits, earlier, moment))
        usual = np.maximum(_lasting_rates(last), _lasting_rates(then))
        fading = 0.5 ** ((now.ages - then.ages) / HALF_LIVES[RECENT])
        days = now.active_days[:, RECENT] - fading * then.active_days[:, RECENT]
        spans = now.spans[:, RECENT] - fading * then.spans[:, RECENT]
        is_regular = last.active_days[:, -1] > LEAST_ACTIVE_DAYS - 0.5
        columns = usual, days.clip(min=0), spans, now.silences
        return cls(
            moment, visits.user_keys[is_regular], *(c[is_regular].astype("f") for c in columns)
        )

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        names = [name for name in vars(parts[0]) if name != "moment"]
        return cls(parts[0].moment, *(np.concatenate([vars(p)[n] for p in parts]) for n in names))

    def drift(self, days_later: float) -> Floats:
        """The Poisson deviance of each rate from its habit; 0 for someone who is not drifting."""
        life, usual = HALF_LIVES[RECENT], self.usual_rates.astype(float).clip(min=1e-9)
        fading, silences = 0.5 ** (days_later / life), self.silences + days_later
        spans = self.recent_spans * fading + (1 - fading) * life / np.log(2)
        expected, active = (usual * spans).clip(min=1e-9), self.recent_days * fading
        by_thinning = np.where(expected - active >= LEAST_MISSED_DAYS, active / expected, 1)
        by_silence = DRIFTING_SHARE * HALVING_GAPS / (usual * silences.clip(min=LEAST_SILENCE))
        shares = np.minimum(by_thinning, np.where(silences >= LEAST_SILENCE, by_silence, 1))
        deviances = usual * (1 - shares + xlogy(shares, shares))
        return np.where(shares < DRIFTING_SHARE, deviances * 0.5 ** (silences / LOST_HALF_LIFE), 0)


def _lasting_rates(habits: Habits) -> Floats:
    return (habits.active_days[:, LASTING] - 1) / (habits.spans[:, LASTING] + DAYS_PRIOR)
