"""What the worker publishes and the API serves, and how it is laid out in the database."""

from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from app.arrays import Floats, Ints


@cache
def user_model_type(dimensions: int) -> np.dtype[np.void]:
    """One user's model. Its bytes are what the fits table holds."""
    return np.dtype(
        [
            ("visits", "<i8"),
            ("base_rate", "<f8"),
            ("decays", "<f8", (2,)),
            ("levels", "<f8", (2,)),
            ("vectors", "<f4", (2, dimensions)),
        ]
    )


@dataclass(frozen=True)
class Generation:
    """Everything that users share. Item arrays have a row for each item key."""

    space: int  # the catalogue's vector space when this was fitted
    horizon: int  # the log's newest event
    item_vectors: Floats  # (items, dimensions) unit length, or zero where nothing places an item
    directions: Floats  # (dimensions, fitted dimensions) orthonormal
    popularity: Floats  # (items,)
    first_event_at: Ints  # (items,)
    population: NDArray[np.void]  # (1,) the typical user's model; (0,) before anyone has visited

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {name: np.asarray(value) for name, value in asdict(self).items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        values: dict[str, Any] = {k: v.item() if v.ndim == 0 else v for k, v in arrays.items()}
        return cls(**values)

    def user_model(self, stored: bytes) -> np.void:
        return np.frombuffer(stored, self.population.dtype)[0]
