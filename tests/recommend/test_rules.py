import numpy as np
import pytest

from app import times
from app.data.users import UserState
from app.recommend.request import ListRequest
from app.recommend.rules import MOST_KEPT_MASKS, Rules
from tests.samples import catalogue_of


def three_items():
    return catalogue_of(
        3, published_at=[0, times.DAY, 2 * times.DAY], attributes=[{"x": x} for x in range(3)]
    )


def passing(catalogue, text, step=0):
    """The clock, the user and the source all move on by one at each step."""
    request = ListRequest.of({"filter": [text], "similar_to": str(step)})
    rules = Rules(catalogue, now=step * times.DAY)
    return np.flatnonzero(rules.passing(request, UserState(attributes={"x": step}))).tolist()


@pytest.mark.parametrize(
    "text", ["age_days = 0", "AGE_DAYS(published_at) = 0", "x = user.x", "x = source.x"]
)
def test_a_filter_used_before_follows_the_clock_the_user_and_the_source(text):
    catalogue = three_items()
    assert [passing(catalogue, text, step) for step in range(3)] == [[0], [1], [2]]


def test_filters_that_never_repeat_do_not_pile_up():
    catalogue = three_items()
    for number in range(3 * MOST_KEPT_MASKS):
        assert passing(catalogue, f"x = {number}") == ([number] if number < 3 else [])
        assert 0 < len(catalogue.kept_masks) <= MOST_KEPT_MASKS
