"""What a request needs to know about one user."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from app.data.events import VisitRules
from app.data.visits import Visits
from app.generation import Generation
from app.store.database import AnyRow
from app.store.fits import read_fits
from app.store.log import read_visits


class Stamp(NamedTuple):
    """Changes whenever the user's log, fit, group or arm does, within one generation."""

    key: int
    version: int
    fitted_version: int
    group_id: str | None
    arm: str | None
    experiment: str | None


def stamp_of(user: AnyRow | None) -> Stamp | None:
    return None if user is None else Stamp(*(getattr(user, name) for name in Stamp._fields))


@dataclass
class Profile:
    generation_id: int
    stamp: Stamp | None
    model: np.void | None = None
    fitted_at: int | None = None
    visits: Visits | None = None
    # By query: the snapshot's stamp, when it runs out, the list's source and the reply.
    replies: dict[bytes, tuple[object, int, str, bytes]] = field(default_factory=dict)
    used_at: float = field(default_factory=time.monotonic)


def read_profiles(
    connection: Connection,
    generation_id: int,
    generation: Generation | None,
    stamps: list[Stamp | None],
) -> list[Profile]:
    """Without their visits."""
    profiles = [Profile(generation_id, stamp) for stamp in stamps]
    by_key = {profile.stamp.key: profile for profile in profiles if profile.stamp}
    if generation and by_key:
        for fit in read_fits(connection, generation_id, list(by_key)):
            profile = by_key[fit.user_key]
            if fit.model:
                profile.model, profile.fitted_at = generation.user_model(fit.model), fit.fitted_at
    return profiles


def read_profile(
    connection: Connection,
    generation_id: int,
    generation: Generation | None,
    user: AnyRow | None,
    rules: VisitRules | None,
) -> Profile:
    """The user's visits are read only if there are rules to cut them by."""
    [profile] = read_profiles(connection, generation_id, generation, [stamp_of(user)])
    if rules:
        profile.visits = read_visits(
            connection, np.array([user.key] if user else [], np.int64), rules
        )
    return profile
