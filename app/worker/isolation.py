"""Keeps one user's failed fit from stopping the others."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app import times
from app.arrays import Ints
from app.data.visits import Visits
from app.store.database import Database
from app.store.fits import Fit, Roster, read_fits

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    models: dict[int, bytes]  # by user key
    failures: dict[int, str]


def fit_apart(fit: Callable[[Visits], NDArray[np.void]], visits: Visits) -> Outcome:
    """Fit the users together. If that fails, halve them until the one who causes it is alone."""
    outcome = Outcome({}, {})
    waiting: list[Ints] = [np.arange(len(visits))] if len(visits) else []
    while waiting:
        users = waiting.pop()
        keys = visits.user_keys[users].tolist()
        try:
            models = fit(visits if len(users) == len(visits) else visits.take(users))
        except Exception as error:
            if len(users) > 1:
                waiting += np.array_split(users, 2)
            else:
                logger.exception("fit failed", extra={"user_key": keys[0]})
                outcome.failures[keys[0]] = f"{type(error).__name__}: {error}"
            continue
        finite = np.ones(len(users), bool)
        for name in models.dtype.names or ():
            finite &= np.isfinite(models[name]).reshape(len(users), -1).all(axis=1)
        packed, size = models.tobytes(), models.itemsize
        for position, key in enumerate(keys):
            if finite[position]:
                outcome.models[key] = packed[position * size : (position + 1) * size]
            else:
                outcome.failures[key] = "the fit is not finite"
    return outcome


def fit_rows(database: Database, roster: Roster, outcome: Outcome, fallback_id: int) -> list[Fit]:
    """A row for every user. One whose fit failed keeps their model from the fallback generation."""
    last, now = {}, times.now()
    if outcome.failures:
        with database.read() as connection:
            rows = read_fits(connection, fallback_id, list(outcome.failures))
        last = {row.user_key: (row.fitted_at, row.model) for row in rows}
    return [
        Fit(key, version, *last.get(key, (now, outcome.models.get(key))))
        for key, version in zip(roster.keys.tolist(), roster.versions.tolist(), strict=True)
    ]
