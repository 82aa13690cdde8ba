"""What each generation works out for the dashboard and /status. No list depends on it."""

from dataclasses import dataclass

import numpy as np

from app import times
from app.arrays import Floats, Ints, distinct, owners_of
from app.data.artefacts import Artefact
from app.data.clock import Clock
from app.data.visits import Visits
from app.models.returns.forecast import FORECAST_DAYS
from app.models.returns.user_model import UserModels

TRAFFIC_DAYS = 90


@dataclass(frozen=True)
class Figures(Artefact):
    NAME, FORMAT = "figures", 1

    until: int  # the end of the log that they describe
    traffic: Ints  # (days, 2) visits and active users, up to then
    forecast: Floats  # (days, 2) the same from then on; no days if there are no users
    arms: str  # JSON: the comparison of experiment arms


def daily_traffic(visits: Visits, until: int) -> Ints:  # (days, 2)
    """Visits and active users in each 24 hours before the moment, oldest first."""
    ages = (until - visits.starts) // times.DAY
    recent = (ages >= 0) & (ages < TRAFFIC_DAYS)
    n_days = min(int(ages.max(initial=-1)) + 1, TRAFFIC_DAYS)
    user_days = owners_of(visits.offsets)[recent] * TRAFFIC_DAYS + ages[recent]
    n_visits = np.bincount(user_days % TRAFFIC_DAYS, minlength=n_days)
    n_users = np.bincount(distinct(user_days) % TRAFFIC_DAYS, minlength=n_days)
    return np.column_stack([n_visits, n_users])[::-1]


def add_traffic(one: Ints, other: Ints) -> Ints:
    """Of different users, up to the same moment."""
    shorter, longer = sorted([one, other], key=len)
    return longer + np.pad(shorter, [(len(longer) - len(shorter), 0), (0, 0)])


def daily_forecast(sample: UserModels, n_users: int, clock: Clock, until: int) -> Floats:
    """Expected visits and active users in each day after the moment, from a sample of users."""
    if len(sample) == 0:
        return np.zeros((0, 2))
    days = clock.rhythm_days(until + np.arange(FORECAST_DAYS + 1) * times.DAY)
    return sample.outlook.by_day(days[1:] - days[0]) * n_users / len(sample)
