"""Every item's vector. Supplied and learned ones are held apart, so neither is copied when the
other changes, and an item that has neither costs nothing.
"""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np

from app.arrays import Bools, Floats, Ints, dot, padded
from app.data.records import VECTOR_TYPE

NO_ROW, MEAN_SAMPLE = -1, 2_000
SPARE_SHARE = 0.25  # of a table's rows, so that copying it is rare
CELLS_A_THREAD, _THREADS = 4_000_000, min(os.cpu_count() or 1, 4)
_helpers = ThreadPoolExecutor(_THREADS)


def _no_keys() -> Ints:
    return np.zeros(0, np.int64)


def _no_vectors() -> Floats:
    return np.zeros((0, 0), np.float32)


@dataclass(frozen=True)
class SuppliedVectors:
    """Successive versions share one table. Each writes only to rows that no earlier one reads."""

    rows: Ints = field(default_factory=_no_keys)  # by item key: its row in the table, or NO_ROW
    table: Floats = field(default_factory=_no_vectors)  # (capacity, dimensions)
    used: int = 0  # rows, those of vectors since replaced included

    @property
    def is_given(self) -> Bools:
        return self.rows != NO_ROW

    def updated(self, vectors: Mapping[int, bytes | None], n_items: int) -> Self:
        """With these items' vectors as they are stored, all of one length."""
        rows, table, used = padded(self.rows, n_items, NO_ROW), self.table, self.used
        changed = {key: vector for key, vector in vectors.items() if vector != self._stored(key)}
        rows[list(changed)] = NO_ROW
        added = {key: vector for key, vector in changed.items() if vector is not None}
        if used + len(added) > len(table):
            kept = np.flatnonzero(rows != NO_ROW)
            dimensions = len(next(iter(added.values()))) // VECTOR_TYPE.itemsize
            capacity = int((len(kept) + len(added)) * (1 + SPARE_SHARE))
            table, used = np.empty((capacity, dimensions), np.float32), len(kept)
            if used:
                table[:used] = self.table[rows[kept]]
                rows[kept] = np.arange(used)
        for row, (key, vector) in enumerate(added.items(), used):
            table[row], rows[key] = np.frombuffer(vector, VECTOR_TYPE), row
        return type(self)(rows=rows, table=table, used=used + len(added))

    def _stored(self, key: int) -> bytes | None:
        if key >= len(self.rows) or self.rows[key] == NO_ROW:
            return None
        return self.table[self.rows[key]].tobytes()


@dataclass(frozen=True)
class LearnedVectors:
    """vector = coordinates @ basis, at unit length. Without a basis, the coordinates themselves."""

    keys: Ints = field(default_factory=_no_keys)
    coordinates: Floats = field(default_factory=_no_vectors)  # (keys, rank); no row is zero
    basis: Floats = field(default_factory=_no_vectors)  # (rank, dimensions), or empty

    @property
    def dimensions(self) -> int:
        return self.basis.shape[1] or self.coordinates.shape[1]

    @cached_property
    def _scaled(self) -> Floats:
        coordinates = self.coordinates.astype(np.float32)
        weighted = coordinates @ (self.basis @ self.basis.T) if self.basis.size else coordinates
        return coordinates / np.sqrt(np.vecdot(weighted, coordinates))[:, None]

    def take(self, rows: Ints) -> Floats:
        return self._scaled[rows] @ self.basis if self.basis.size else self._scaled[rows]

    def products(self, direction: Floats) -> Floats:
        return _products(self._scaled, self.basis @ direction if self.basis.size else direction)


@dataclass(frozen=True)
class Vectors:
    """Unit length, or zero where nothing places an item. A supplied vector comes first."""

    supplied: SuppliedVectors = field(default_factory=SuppliedVectors)
    learned: LearnedVectors = field(default_factory=LearnedVectors)

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        """With each row as the supplied vector of the item of that key."""
        table = matrix.astype(np.float32)
        return cls(SuppliedVectors(rows=np.arange(len(table)), table=table, used=len(table)))

    def __len__(self) -> int:
        return len(self.supplied.rows)

    @property
    def dimensions(self) -> int:
        return self.learned.dimensions or self.supplied.table.shape[1]

    @cached_property
    def _supplied(self) -> Floats:
        """None of them count while their length is not that of the learned ones."""
        if self.supplied.table.shape[1] != self.dimensions:
            return np.zeros((0, self.dimensions), np.float32)
        return self.supplied.table[: self.supplied.used]

    @cached_property
    def _rows(self) -> Ints:
        """By item key, into the supplied rows followed by the learned ones; or NO_ROW."""
        rows = np.full(len(self), NO_ROW)
        rows[self.learned.keys] = len(self._supplied) + np.arange(len(self.learned.keys))
        if len(self._supplied):
            rows = np.where(self.supplied.rows == NO_ROW, rows, self.supplied.rows)
        return rows

    @cached_property
    def unplaced(self) -> Ints:
        """The items that have no vector at all."""
        return np.flatnonzero(self._rows == NO_ROW)

    def take(self, keys: Ints) -> Floats:  # (keys, dimensions)
        rows, n_supplied = self._rows[keys], len(self._supplied)
        is_learned = rows >= n_supplied
        is_supplied = (rows != NO_ROW) & ~is_learned
        vectors = np.zeros((len(keys), self.dimensions), np.float32)
        vectors[is_supplied] = self._supplied[rows[is_supplied]]
        if is_learned.any():
            vectors[is_learned] = self.learned.take(rows[is_learned] - n_supplied)
        return vectors

    @cached_property
    def mean(self) -> Floats:
        """Of a sample, where there are many."""
        vectors = self.take(np.arange(0, len(self), 1 + len(self) // MEAN_SAMPLE))
        return vectors.sum(axis=0) / max(len(vectors), 1)

    def products(self, direction: Floats, among: Ints | None = None) -> Floats:
        """Each item's vector · direction, or those of some items."""
        direction = direction.astype(np.float32)
        if among is not None:
            return dot(self.take(among), direction)
        parts = [_products(self._supplied, direction), self.learned.products(direction)]
        zero_for_no_row = np.zeros(1, np.float32)
        return np.concatenate([*parts, zero_for_no_row])[self._rows]

    def project(self, directions: Floats) -> Floats:  # (items, directions)
        """Each item's vector along several directions, which are columns."""
        parts = [self._supplied @ directions]
        if len(self.learned.keys):
            parts.append(np.column_stack([self.learned.products(one) for one in directions.T]))
        zeros_for_no_row = np.zeros((1, directions.shape[1]), np.float32)
        return np.concatenate([*parts, zeros_for_no_row])[self._rows]


def _products(vectors: Floats, direction: Floats) -> Floats:
    n_parts = min(vectors.size // CELLS_A_THREAD, _THREADS)
    if n_parts < 2:
        return dot(vectors, direction)
    first, *others = np.array_split(vectors, n_parts)
    rest = _helpers.map(dot, others, repeat(direction))
    return np.concatenate([dot(first, direction), *rest])
