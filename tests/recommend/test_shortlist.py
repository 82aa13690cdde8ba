"""Lists from a pool of likely items, against those from every item."""

from dataclasses import replace

import numpy as np
import pytest

from app.analysis.evaluation.fitting import Fitted
from app.data.users import UserState
from app.models.ranker import crowd, pool
from app.models.ranker.chances import Chances
from app.models.ranker.model import Ranker
from app.recommend.defaults import ListDefaults
from app.recommend.pipeline import make_lists
from app.recommend.request import ListRequest, Restrictions
from tests.samples import catalogue_of, corpus_of

N_ITEMS, N_USERS = 3_000, 400


@pytest.fixture(scope="module")
def site():
    """Each user keeps to one of ten categories. Most items have never been opened."""
    rng = np.random.default_rng(0)
    users = np.arange(N_USERS).repeat(12)
    items = 10 * (150 * rng.random(len(users)) ** 4).astype(int) + users % 10
    catalogue = catalogue_of(N_ITEMS, categories=[[f"c{n % 10}"] for n in range(N_ITEMS)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(crowd, "EASE_POPULAR", 50)
        patch.setattr(crowd, "EASE_TRENDING", 20)
        return Fitted.of(corpus_of(users, rng.integers(10**13, size=len(users)), items, catalogue))


def lists(site, users, request, defaults):
    published = site.published  # with a ranker that has yet to lay out its pool
    published = replace(published, models=published.models.plus(replace(published.models[Ranker])))
    return make_lists(published, users, request, defaults, site.corpus.now)


def ids(made):
    return [[item["item_id"] for item in one.items] for one in made]


def scores(made):
    return np.concatenate([[item["score"] for item in one.items] for one in made])


@pytest.mark.parametrize(
    ("asked", "weight", "share_in_full"),
    [
        ({}, 0, (0, 0.2)),
        ({}, 0.5, (0, 0.9)),
        ({"restrictions": [Restrictions(max_per=["categories:2"])]}, 0, (0, 1)),
        ({"restrictions": [Restrictions(filter=["item_id IN ('7', '2999')"])]}, 0, (0, 0)),
        ({"restrictions": [Restrictions(category=["c3"])]}, 0.5, (0, 0)),
        ({"restrictions": [Restrictions(filter=["item_id BETWEEN '25' AND '3'"])]}, 0, (0.1, 1)),
        ({"boosts": [{"filter": "item_id = '2999'", "factor": 1e6}]}, 0, (1, 1)),
        ({"offset": 900}, 0, (1, 1)),
        ({"temperature": 1, "seed": 0}, 0, (1, 1)),
        ({"candidates": ["2999", "5", "1204"], "n": 3}, 0, (0, 0)),
    ],
)
def test_they_are_the_same(site, monkeypatch, asked, weight, share_in_full):
    users = [*site.users(np.arange(40)), UserState("stranger")]
    request, defaults = ListRequest(exclude_seen=True, **asked), ListDefaults(utility_weight=weight)
    exact = lists(site, users, request, defaults)

    for name, value in {"MOST_WHOLE": 100, "HEAD_BY_EACH_COUNT": 150, "SAMPLE": 500}.items():
        monkeypatch.setattr(pool, name, value)
    in_full, of_all = [], Chances.of_all
    monkeypatch.setattr(Chances, "of_all", lambda self: in_full.append(1) or of_all(self))
    made = lists(site, users, request, defaults)
    assert share_in_full[0] <= len(in_full) / len(users) <= share_in_full[1]
    # The sample only estimates the sum that turns logits into chances.
    assert scores(made) == pytest.approx(scores(exact), abs=0.2)
    if "offset" not in asked:  # that deep, the last digit orders items that all but tie
        assert ids(made) == ids(exact)
