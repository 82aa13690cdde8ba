import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.arrays import distinct, dot, first_times, scattered


@given(st.lists(st.integers(-5, 5) | st.integers(0, 2**60)))
def test_distinct_values_are_those_of_a_set(values):
    assert distinct(np.array(values, np.int64)).tolist() == sorted(set(values))


@given(st.lists(st.lists(st.integers(-1, 6))))
def test_first_times_are_each_owners_own(runs):
    owners = np.array([owner for owner, run in enumerate(runs) for _ in run], np.int64)
    values = np.array([value for run in runs for value in run], np.int64)
    expected = [value not in run[:place] for run in runs for place, value in enumerate(run)]
    assert first_times(owners, values).tolist() == expected


def test_a_product_over_no_dimensions_is_zero():
    stray = np.full(4, np.nan, np.float32)
    vectors, direction = (
        np.ndarray(shape, "f", stray, 0, strides)
        for shape, strides in (((3, 0), (4, 4)), ((0,), (0,)))
    )
    assert dot(vectors, direction).tolist() == [0, 0, 0]


@pytest.mark.parametrize("step", [1, 2, 6, 48, 144, 2**20])
def test_scattered_keys_have_even_remainders_whatever_their_step(step):
    keys = 1 + step * np.arange(2_400)
    for parts in (2, 3, 6):
        assert np.bincount(scattered(keys) % parts) == pytest.approx(
            [2_400 / parts] * parts, rel=0.2
        )
    assert scattered(keys).tolist() == [scattered(key) for key in keys.tolist()]
