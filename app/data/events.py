"""The stored log as arrays. Users and items are integer keys, and times are microseconds."""

from dataclasses import dataclass

from app.arrays import Floats, Ints


@dataclass(frozen=True)
class VisitRules:
    gap: int  # a longer silence starts a new visit
    event_weights: dict[str, float]  # by event type; other types weigh 1


@dataclass(frozen=True)
class Events:
    users: Ints
    starts: Ints
    ends: Ints
    items: Ints
    weights: Floats


@dataclass(frozen=True)
class Arrivals:
    users: Ints
    starts: Ints
    ends: Ints
    item_offsets: Ints  # (arrivals + 1,) into items and weights
    items: Ints
    weights: Floats
