from dataclasses import replace

import numpy as np
import pytest

from app.data.users import UserState
from app.models.interface import Models
from app.models.quick.model import QuickModel
from app.models.returns.model import ReturnsModel
from app.models.transformer.model import Transformer
from app.recommend.defaults import ListDefaults
from app.recommend.pipeline import make_lists
from app.recommend.request import ListRequest


def lists(fitted, users, published=None, defaults=None, **request):
    published, defaults = published or fitted.published, defaults or ListDefaults()
    return make_lists(published, users, ListRequest(**request), defaults, fitted.corpus.now)


@pytest.mark.parametrize("objective", [None, "utility_rate", "next", "balanced"])
def test_a_list_is_the_same_alone_and_among_others(classroom, objective):
    users = [*classroom.users(np.arange(5)), UserState("stranger")]
    request = {"objective": objective, "exclude_seen": True, "recent": ["0000007"], "explain": True}
    together = lists(classroom, users, **request)
    assert together == [lists(classroom, [user], **request)[0] for user in users]


@pytest.mark.parametrize(
    ("missing", "objective", "expected"),
    [
        (Transformer, "next", ("personal", "quick")),
        (ReturnsModel, "balanced", ("personal", "transformer")),
        (ReturnsModel, "utility", ("popular", None)),
        (QuickModel, "utility", ("personal", None)),
        (QuickModel, "next", ("popular", None)),
    ],
)
def test_the_other_models_go_on_serving_while_one_is_missing(
    classroom, missing, objective, expected
):
    models = Models(*(model for model in classroom.published.models if type(model) is not missing))
    published = replace(classroom.published, models=models)
    [made] = lists(classroom, classroom.users(np.arange(1)), published, objective=objective)
    assert (made.source, made.next_model, len(made.items)) == (*expected, 10)


def test_a_callers_candidates_are_ranked_even_if_seen_or_unposted(classroom):
    [user] = classroom.users(np.arange(1))
    catalogue = classroom.published.catalogue
    unposted = replace(catalogue, curated=True, posted=np.zeros(len(catalogue), bool))
    seen = [catalogue.ids[key] for key in user.history.seen[:3]]
    published = replace(classroom.published, catalogue=unposted)
    [made] = lists(classroom, [user], published, ListDefaults(exclude_seen=True), candidates=seen)
    assert {item["item_id"] for item in made.items} == set(seen)
    assert lists(classroom, [user], published)[0].items == []


def test_the_default_list_is_the_same_when_scored_with_others(classroom):
    """Classmates, a loner and a stranger in one batch, through the ranker and the transformer."""
    pupils = classroom.users(np.arange(0, 120, 7))
    users = [*pupils, replace(pupils[0], key=999, peers={}), UserState("stranger"), pupils[1]]
    together = lists(classroom, users)
    assert {made.next_model for made in together} == {"transformer", "quick"}
    for user, made in zip(users, together, strict=True):
        [alone] = lists(classroom, [user])
        assert made.items == [pytest.approx(item, abs=1e-4) for item in alone.items]
