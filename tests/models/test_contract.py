"""What every model must do. A model in the registry is tested here with no more ado."""

from dataclasses import replace

import numpy as np
import pytest

from app.analysis.evaluation.fitting import Fitted
from app.data.catalogue import COLUMNS, Catalogue
from app.data.history import NO_HISTORY
from app.data.log import Log
from app.data.users import UserState
from app.models.corpus import Corpus
from app.models.forecast.model import Forecaster
from app.models.interface import Models
from app.models.registry import ALL_MODELS
from app.models.transformer.model import Transformer
from app.models.trending.model import Trending

SCORING = [kind for kind in ALL_MODELS if kind is not Forecaster]
pytestmark = pytest.mark.parametrize("kind", SCORING, ids=lambda kind: kind.NAME)


@pytest.fixture
def pupil(classroom):
    [user] = classroom.users(classroom.corpus.log.visits.user_keys[:1])
    return user


def scores(kind, published, user, catalogue=None):
    """Checked to be what the interface promises."""
    catalogue = catalogue or published.catalogue
    values = published.models[kind].scores(user, catalogue, published.models)
    if values is not None:
        assert values.shape == (len(catalogue),)
        assert np.isfinite(values).all()
    return values


def with_one_more_item(catalogue):
    rows = {name: [None] for name in COLUMNS} | {"key": [len(catalogue)], "item_id": ["new"]}
    return replace(catalogue, ids=list(catalogue.ids), _keys={}).with_items(rows)


def test_it_tells_known_users_apart_unless_it_is_for_everybody(kind, classroom):
    one, other = classroom.users(classroom.corpus.log.visits.user_keys[[0, -1]])
    best = [np.argsort(-scores(kind, classroom.published, user))[:10] for user in (one, other)]
    assert (set(best[0]) == set(best[1])) == (kind is Trending)


def test_its_scores_are_the_callers_to_change(kind, classroom, pupil):
    for user in (pupil, UserState()):
        first = scores(kind, classroom.published, user)
        if first is not None:
            expected = first.copy()
            first[:] = -np.inf
            np.testing.assert_array_equal(scores(kind, classroom.published, user), expected)


def test_an_unknown_user_and_an_empty_history_get_the_same_answer(kind, classroom, pupil):
    stranger = scores(kind, classroom.published, UserState())
    idle = scores(kind, classroom.published, UserState("idle", pupil.key, NO_HISTORY))
    np.testing.assert_array_equal(idle, stranger)


def test_an_item_that_came_after_the_fit_is_scored_and_may_be_in_a_history(kind, classroom, pupil):
    published, catalogue = classroom.published, classroom.published.catalogue
    grown = with_one_more_item(catalogue)
    assert np.corrcoef(scores(kind, published, pupil, grown)[:-1], scores(kind, published, pupil))[
        0, 1
    ] == pytest.approx(1, abs=0.01)

    history = pupil.history.followed_by(np.array([len(catalogue)]), classroom.corpus.now)
    for known in (grown, catalogue):  # a history may be a moment ahead of the catalogue
        assert scores(kind, published, replace(pupil, history=history), known) is not None


def test_saving_and_loading_changes_no_score(kind, classroom, pupil):
    published = classroom.published
    models = published.models.plus(kind.from_bytes(published.models[kind].to_bytes()))
    loaded = replace(published, models=models, catalogue=models.attach(classroom.corpus.catalogue))
    np.testing.assert_array_equal(scores(kind, loaded, pupil), scores(kind, published, pupil))


@pytest.mark.parametrize("has_items", [False, True])
def test_it_fits_saves_and_scores_with_no_events(kind, classroom, has_items):
    catalogue = classroom.corpus.catalogue if has_items else Catalogue()
    corpus = Corpus(catalogue, Log.empty(), now=0, device="cpu")
    published = Fitted.of(corpus, with_transformer=kind is Transformer).published
    models = published.models.plus(kind.from_bytes(published.models[kind].to_bytes()))
    values = scores(kind, replace(published, models=models), UserState())
    assert values is None or len(set(values)) <= 1


def test_it_is_left_out_where_a_model_that_it_needs_is_missing(kind, classroom):
    models = classroom.published.models
    for missing in ALL_MODELS:
        others = Models(*(model for model in models if type(model) is not missing))
        assert (others.get(kind) is None) == (missing is kind or missing in kind.NEEDS)
