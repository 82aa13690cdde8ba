"""A user's fitted return-time model, and how it is stored."""

from dataclasses import dataclass, fields
from functools import cache
from typing import Self

import numpy as np

from app.arrays import Bools, Floats, Ints
from app.models.returns.histories import PAPER_LEVEL


@dataclass(frozen=True)
class UserModel:
    """Pairs are impulse and then utility. ReturnModels has the equation."""

    visits: int  # that it was fitted on
    base_rate: float  # a day
    utility_error: float
    decays: Floats  # (2,) a day
    levels: Floats  # (2,)
    strengths: Floats  # (2,) of their typical visit
    vectors: Floats  # (2, dimensions)

    @classmethod
    def of_nobody(cls, dimensions: int) -> Self:
        return cls(
            visits=0,
            base_rate=1.0,
            utility_error=0.0,
            decays=np.zeros(2),
            levels=np.full(2, PAPER_LEVEL),
            strengths=np.zeros(2),
            vectors=np.zeros((2, dimensions), np.float32),
        )

    @classmethod
    def from_bytes(cls, stored: bytes, dimensions: int) -> Self:
        [values] = np.frombuffer(stored, _row_type(dimensions)).tolist()
        row = dict(zip(_row_type(dimensions).names or (), values, strict=True))
        return cls(**{field.name: row[field.name] for field in fields(cls)})

    @property
    def impulse(self) -> Floats:
        return self.vectors[0]

    @property
    def utility(self) -> Floats:
        return self.vectors[1]


@dataclass(frozen=True)
class UserModels:
    """Those of several users: UserModel's fields, each with a row for each user."""

    visits: Ints
    base_rate: Floats
    utility_error: Floats
    decays: Floats
    levels: Floats
    strengths: Floats
    vectors: Floats

    @classmethod
    def from_bytes(cls, stored: list[bytes], dimensions: int) -> Self:
        rows = np.frombuffer(b"".join(stored), _row_type(dimensions))
        return cls(**{field.name: rows[field.name] for field in fields(cls)})

    def to_bytes(self) -> list[bytes]:
        rows = np.zeros(len(self), _row_type(self.vectors.shape[2]))
        for name, column in vars(self).items():
            rows[name] = column
        packed, size = rows.tobytes(), rows.itemsize
        return [packed[start : start + size] for start in range(0, len(packed), size)]

    def __len__(self) -> int:
        return len(self.visits)

    @property
    def is_finite(self) -> Bools:
        flat = (column.reshape(len(self), -1) for column in vars(self).values())
        return np.all([np.isfinite(column).all(axis=1) for column in flat], axis=0)


def stored_size(dimensions: int) -> int:
    return _row_type(dimensions).itemsize


@cache
def _row_type(dimensions: int) -> np.dtype[np.void]:
    """The bytes in the fits table. They are part of ReturnsModel's FORMAT."""
    numbers = ("base_rate", "spare_1", "utility_error", "spare_2")
    pairs = ("decays", "levels", "strengths", "spare_3")
    return np.dtype(
        [
            ("visits", "<i8"),
            *[(name, "<f8") for name in numbers],
            *[(name, "<f8", (2,)) for name in pairs],
            ("vectors", "<f4", (2, dimensions)),
        ]
    )
