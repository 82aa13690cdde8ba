"""What a request needs to know about one user."""

import time
from dataclasses import dataclass, field

import numpy as np
from sqlalchemy import Connection

from app.serving.snapshot import Snapshot
from app.sessions.log import VisitRules
from app.sessions.visits import Visits
from app.store.database import AnyRow
from app.store.fits import read_fits
from app.store.log import read_visits

Stamp = tuple[int, int, int] | None


def stamp_of(user: AnyRow | None) -> Stamp:
    """Changes whenever the user's log or fit does, within one generation."""
    return None if user is None else (user.key, user.version, user.fitted_version)


@dataclass
class Profile:
    generation_id: int
    stamp: Stamp
    model: np.void | None = None
    fitted_at: int | None = None
    visits: Visits | None = None
    used_at: float = field(default_factory=time.monotonic)


def read_profile(
    connection: Connection, snapshot: Snapshot, user: AnyRow | None, rules: VisitRules | None
) -> Profile:
    """The user's visits are read only if there are rules to cut them by."""
    profile, keys = Profile(snapshot.generation_id, stamp_of(user)), [user.key] if user else []
    if snapshot.generation and user:
        for fit in read_fits(connection, snapshot.generation_id, keys):
            profile.model, profile.fitted_at = (
                snapshot.generation.user_model(fit.model),
                fit.fitted_at,
            )
    if rules:
        profile.visits = read_visits(connection, np.array(keys, np.int64), rules)
    return profile
