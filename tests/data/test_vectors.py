import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.arrays import unit
from app.data import vectors
from app.data.vectors import LearnedVectors, SuppliedVectors, Vectors

ITEMS = 8
changes = st.dictionaries(st.integers(0, ITEMS - 1), st.none() | st.integers(1, 3))


@given(st.lists(changes, max_size=12), st.booleans())
def test_every_version_stays_equal_to_a_plain_matrix(steps, has_basis):
    rng = np.random.default_rng(0)
    coordinates = rng.normal(size=(3, 2 if has_basis else 4)).astype(np.float16)
    basis = rng.normal(size=(2, 4) if has_basis else (0, 0)).astype("f")
    learned = LearnedVectors(np.array([1, 4, 5]), coordinates, basis)
    unsupplied = np.zeros((ITEMS, 4))
    unsupplied[learned.keys] = unit(coordinates.astype("f") @ (basis if has_basis else np.eye(4)))

    supplied, matrix, versions = SuppliedVectors(), unsupplied.copy(), []
    for step in steps:
        stored = {key: value and np.full(4, value, "<f4").tobytes() for key, value in step.items()}
        supplied = supplied.updated(stored, ITEMS)
        for key, value in step.items():
            matrix[key] = value or unsupplied[key]
        versions.append((Vectors(supplied, learned), matrix.copy()))

    directions = rng.normal(size=(4, 2)).astype("f")
    for version, expected in versions:
        assert version.take(np.arange(ITEMS)) == pytest.approx(expected, abs=1e-5)
        assert version.products(directions[:, 0]) == pytest.approx(
            expected @ directions[:, 0], abs=1e-5
        )
        assert version.project(directions) == pytest.approx(expected @ directions, abs=1e-5)
        assert version.unplaced.tolist() == np.flatnonzero(~expected.any(axis=1)).tolist()


def test_a_large_catalogue_is_scored_in_parts_that_keep_their_order(monkeypatch):
    monkeypatch.setattr(vectors, "CELLS_A_THREAD", 4)
    monkeypatch.setattr(vectors, "_THREADS", 3)
    scores = Vectors.of(np.arange(22).reshape(11, 2)).products(np.float32([2, -1]))
    assert scores.tolist() == [2 * item - 1 for item in range(11)]
