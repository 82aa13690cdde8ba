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


@pytest.mark.parametrize(
    ("stored", "named", "expected"),
    [
        ({}, None, ("dealt", "next", True)),
        ({}, "utility_rate", (None, "utility_rate", False)),
        (
            {"arm": "also", "experiment": "dealt=next,also=balanced"},
            None,
            ("also", "balanced", False),
        ),
        ({"arm": "also", "experiment": "also=next,b=next"}, None, ("dealt", "next", True)),
        ({"arm": "ours"}, None, ("ours", "engagement", False)),
    ],
    ids=["new", "named", "assigned", "of an earlier experiment", "a caller's arm"],
)
def test_the_request_comes_before_the_arm_and_the_arm_before_the_setting(
    classroom, stored, named, expected
):
    defaults = ListDefaults(objective="engagement", experiment="dealt=next,also=balanced")
    user_id = next(name for name in "abcdefgh" if defaults.experiment.arm_of(name) == "dealt")
    [made] = lists(classroom, [UserState(user_id, **stored)], defaults=defaults, objective=named)
    assert (made.choice.arm, made.choice.objective, made.choice.is_new_arm) == expected


def test_a_callers_candidates_are_ranked_even_if_seen_or_unposted(classroom):
    [user] = classroom.users(np.arange(1))
    catalogue = classroom.published.catalogue
    unposted = replace(catalogue, curated=True, posted=np.zeros(len(catalogue), bool))
    seen = [catalogue.ids[key] for key in user.history.seen[:3]]
    published = replace(classroom.published, catalogue=unposted)
    [made] = lists(classroom, [user], published, ListDefaults(exclude_seen=True), candidates=seen)
    assert {item["item_id"] for item in made.items} == set(seen)
    assert lists(classroom, [user], published)[0].items == []
