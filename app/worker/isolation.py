"""Keeps one user's failed fit from stopping the others."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from app import times
from app.arrays import Ints
from app.data.visits import Visits
from app.models.returns.user_model import UserModels
from app.store.database import Database
from app.store.fits import Fit, Roster, read_fits

# If this many users fail alone before any succeeds, the cause is not in their logs.
HOPELESS_FAILURES = 20

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    models: dict[int, bytes] = field(default_factory=dict)  # by user key
    failures: dict[int, str] = field(default_factory=dict)


def fit_apart(fit: Callable[[Visits], UserModels], visits: Visits) -> Outcome:
    """Fit the users together. If that fails, halve them until the one who causes it is alone."""
    outcome = Outcome()
    waiting: list[Ints] = [np.arange(len(visits))] if len(visits) else []
    while waiting:
        users = waiting.pop()
        keys = visits.user_keys[users].tolist()
        try:
            models = fit(visits if len(users) == len(visits) else visits.take(users))
        except Exception as error:
            is_hopeless = len(outcome.failures) >= HOPELESS_FAILURES and not outcome.models
            if len(users) > 1 and not is_hopeless:
                waiting += np.array_split(users, 2)
            else:
                logger.exception("fit failed", extra={"user_key": keys[0], "users": len(keys)})
                outcome.failures.update(dict.fromkeys(keys, f"{type(error).__name__}: {error}"))
            continue
        for key, stored, is_finite in zip(keys, models.to_bytes(), models.is_finite, strict=True):
            if is_finite:
                outcome.models[key] = stored
            else:
                outcome.failures[key] = "the fit is not finite"
    return outcome


def fit_rows(database: Database, roster: Roster, outcome: Outcome, fallback_id: int) -> list[Fit]:
    """A row for every user. One whose fit failed keeps their model from the fallback generation."""
    last, now = {}, times.now()
    if outcome.failures:
        with database.read() as connection:
            last = {
                f.user_key: f for f in read_fits(connection, fallback_id, list(outcome.failures))
            }
    return [
        last[key]._replace(version=version)
        if key in last
        else Fit(user_key=key, version=version, fitted_at=now, model=outcome.models.get(key))
        for key, version in zip(roster.keys.tolist(), roster.versions.tolist(), strict=True)
    ]


def describe_failures(failures: dict[int, str]) -> str | None:
    if not failures:
        return None
    return f"the fit failed for {len(failures)} user(s): {next(iter(failures.values()))}"
