"""What each generation works out for the dashboard and /status. No list depends on it."""

from dataclasses import dataclass

import numpy as np

from app import times
from app.arrays import Floats, Ints, distinct, owners_of
from app.data.artefacts import Artefact
from app.data.visits import Visits
from app.models.forecast.model import WEEK

SHOWN_DAYS, FEW_VISITS, FEW_SHARE = 90, 200, 0.02
WEEKDAY_PRIOR = 30  # visits, so that a small log shows no rhythm by chance


@dataclass(frozen=True)
class Figures(Artefact):
    NAME, FORMAT = "figures", 1

    until: int  # the present, when they were made
    traffic: Ints  # (days, 2) visits and active users, up to then
    forecast: Floats  # (days, 2) the same from then on; no days if there are no users

    def days_to_show(self) -> range:
        """Places in `traffic`. A few live events after an old log must not hide all of it."""
        visits = self.traffic[:, 0]
        if not visits.any():
            return range(0)
        in_window = np.convolve(visits, np.ones(SHOWN_DAYS, int))[: len(visits)]
        is_busy = in_window >= min(FEW_VISITS, FEW_SHARE * in_window.max())
        end = np.flatnonzero(is_busy & (visits > 0))[-1] + 1
        end = len(visits) if len(visits) - end < WEEK else end
        start = max(end - SHOWN_DAYS, 0)
        return range(start + int(np.argmax(visits[start:end] > 0)), end)


def daily_traffic(visits: Visits, until: int) -> Ints:  # (days, 2)
    """Visits and active users in each 24 hours before the moment, oldest first."""
    ages = (until - visits.starts) // times.DAY
    n_days = max(int(ages.max(initial=-1)) + 1, 0)
    user_days = (owners_of(visits.offsets) * n_days + ages)[ages >= 0]
    n_visits = np.bincount(user_days % max(n_days, 1), minlength=n_days)
    n_users = np.bincount(distinct(user_days) % max(n_days, 1), minlength=n_days)
    return np.column_stack([n_visits, n_users])[::-1]


def add_traffic(one: Ints, other: Ints) -> Ints:
    """Of different users, up to the same moment."""
    shorter, longer = sorted([one, other], key=len)
    return longer + np.pad(shorter, [(len(longer) - len(shorter), 0), (0, 0)])


def daily_forecast(in_week: Floats, traffic: Ints) -> Floats:  # (days, 2)
    """The week's expected visits and active days, shared out as in the last few weeks."""
    n_weeks = min(len(traffic) // WEEK, 4)
    by_weekday = traffic[len(traffic) - n_weeks * WEEK :].reshape(n_weeks, WEEK, 2).sum(axis=0)
    weights = by_weekday + WEEKDAY_PRIOR + 0.1 * by_weekday.mean(axis=0)
    forecast = in_week * weights / weights.sum(axis=0)
    return np.column_stack([forecast[:, 0], forecast.min(axis=1)])
