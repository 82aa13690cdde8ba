"""What the worker publishes and the API serves, and how it is laid out in the database."""

from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from app.arrays import Floats, Ints
from app.data.clock import Clock
from app.models.quick.model import QuickModel
from app.models.returns.histories import Prior
from app.models.returns.population import Population

FORECAST_DAYS = 7
T = TypeVar("T")


@cache
def user_model_type(dimensions: int) -> np.dtype[np.void]:
    """One user's model. Its bytes are what the fits table holds."""
    pairs = ("decays", "levels", "strengths", "unspent")  # as in ReturnModels and Outlook
    return np.dtype(
        [
            ("visits", "<i8"),
            *[(name, "<f8") for name in ("base_rate", "pause", "utility_error", "expected_visits")],
            *[(name, "<f8", (2,)) for name in pairs],
            ("vectors", "<f4", (2, dimensions)),
        ]
    )


@dataclass(frozen=True)
class Estimator:
    """All that fitting a user needs, besides their visits and the item vectors."""

    pooled: bool
    directions: Floats  # (dimensions, directions) orthonormal; returns move vectors along these
    clock: Clock
    timing: Prior
    population: Population


@dataclass(frozen=True)
class Generation:
    """Everything that users share. Item arrays have a row for each item key."""

    space: int  # the catalogue's vector space when this was fitted
    item_vectors: Floats  # (items, dimensions) unit length, or zero where nothing places an item
    topic_centres: Floats  # (topics, dimensions)
    first_event_at: Ints  # (items,)
    estimator: Estimator
    quick: QuickModel
    typical: NDArray[np.void]  # (1,) the typical user's model
    forecast_from: int
    forecast: Floats  # (FORECAST_DAYS, 2) expected visits and active users
    traffic: Ints  # (days, 2) the same as they were, up to forecast_from
    arms: str  # JSON: the comparison of experiment arms

    @property
    def has_users(self) -> bool:
        return bool(self.typical["visits"][0])

    def user_model(self, stored: bytes) -> np.void:
        return np.frombuffer(stored, self.typical.dtype)[0]


def to_arrays(value: Any, name: str = "") -> dict[str, NDArray[Any]]:
    """Nested dataclasses as named arrays, which load without running any code."""
    if not is_dataclass(value):
        return {name: np.asarray(value)}
    parts = (to_arrays(getattr(value, f.name), f"{name}.{f.name}") for f in fields(value))
    return {name: array for part in parts for name, array in part.items()}


def from_arrays(kind: type[T], arrays: dict[str, NDArray[Any]], name: str = "") -> T:
    if not is_dataclass(kind):
        return arrays[name].item() if arrays[name].ndim == 0 else arrays[name]  # type: ignore[return-value]
    return kind(*(from_arrays(f.type, arrays, f"{name}.{f.name}") for f in fields(kind)))  # type: ignore[arg-type]
