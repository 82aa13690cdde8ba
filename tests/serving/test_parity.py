"""A request's features and scores are those of training, at sizes past every window."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from app import times
from app.analysis.evaluation.fitting import Fitted
from app.data.history import WINDOW
from app.data.openings import Openings
from app.models.quick import mixing, replay
from app.models.quick.features import HISTORY_LENGTH, Features
from app.models.quick.model import QuickModel
from app.models.transformer import fitting
from app.models.transformer.blending import Verdict
from app.models.transformer.context import CIRCLE_EVENTS, NO_EVENT, USER_EVENTS
from app.models.transformer.model import Transformer
from app.models.transformer.network import GroupTransformer
from app.recommend.defaults import ListDefaults
from app.recommend.pipeline import make_lists
from app.recommend.request import ListRequest
from app.store.corpus import read_corpus
from app.store.fits import active_users
from app.store.snapshot import read_catalogue
from tests.samples import DAY, HOUR, START, arrival, catalogue_of, corpus_of, event

ITEMS, CLASS = 150, 60  # the class is dealt into two circles
END = 200 * DAY


def corpus_in(service):
    with service.database.read() as connection:
        catalogue, users = read_catalogue(connection), active_users(connection)
        recipe = service.settings.recipe(connection)
        return read_corpus(connection, catalogue, recipe, users=users, device="cpu")


@pytest.fixture
def school(service, monkeypatch):
    """u0 has more events than a request reads, inside visits that overlap. `alone` has no group."""

    def untrained(*_):
        torch.manual_seed(0)
        return Verdict(beats_quick=True, share=0.5), GroupTransformer(np.arange(100)).eval()

    monkeypatch.setattr(fitting, "train_and_judge", untrained)
    monkeypatch.setattr(replay, "TARGETS_PER_CUT", 200)
    rng = np.random.default_rng(0)
    described = [
        {"item_id": n, "title": f"part{n % 9}", "categories": [n % 4]} for n in range(ITEMS)
    ]
    service.post("/items", described)
    service.post("/users", [{"user_id": f"u{n}", "group_id": "7b"} for n in range(CLASS)])
    lengths = {f"u{n}": 40 for n in range(CLASS)} | {"u0": WINDOW + 300, "alone": WINDOW + 300}
    rows = [
        event(user, int(ITEMS * rng.random() ** 3), int(hour) * HOUR)  # many tie
        for user, length in lengths.items()
        for hour in rng.integers(END // HOUR, size=length)
    ]
    service.post("/events", rows)
    long_visit = arrival("u0", [1], END - 9 * DAY + 1, ended_at=START + END)
    service.post("/arrivals", [long_visit, arrival("u0", [2, 3], END - DAY + 1)])
    service.work()
    service.train()
    return service


def served_scores(service, user, objective):
    reply = service.get(f"/recommend/{user}", objective=objective, n=ITEMS)
    scores = {int(item["item_id"]): item["score"] for item in reply["items"]}
    return reply["model"], [scores[key] for key in range(ITEMS)]


def test_the_transformer_scores_a_request_as_training_would_the_event_that_follows(school):
    users = ["u0", "u1", "u2", "alone"]
    served = [served_scores(school, user, "next") for user in users]
    models = school.snapshot().models
    transformer = models[Transformer]

    school.post("/events", [event(user, 5, END + DAY) for user in users])
    corpus = corpus_in(school)
    openings = Openings.of(corpus.log.visits)
    sequences = transformer.sessions.sequences(openings, corpus.log.visits.user_keys, corpus.groups)
    for user, (model, scores) in zip(users, served, strict=True):
        key = school.sql(f"SELECT key FROM users WHERE user_id = '{user}'")
        last = np.flatnonzero(sequences.tokens.users == key)[-1:]
        context = sequences.context(sequences.just_before(last))
        n_seen = np.count_nonzero(context.rows != NO_EVENT)
        assert (
            n_seen == USER_EVENTS
            if user == "alone"
            else USER_EVENTS < n_seen <= USER_EVENTS + CIRCLE_EVENTS
        )
        by_quick = models[QuickModel].log_probabilities(openings.items_before(last[0]), ITEMS)
        assert model == "transformer"
        np.testing.assert_allclose(
            scores, transformer.blended(*transformer.predict(context), by_quick), atol=1e-5
        )


def test_evaluate_makes_the_lists_that_the_service_does(school):
    fitted = Fitted.of(corpus_in(school), with_transformer=True)
    for user in ("u0", "u1", "alone"):
        states = fitted.users(
            np.array([school.sql(f"SELECT key FROM users WHERE user_id = '{user}'")])
        )
        for objective in ("balanced", "utility"):
            request = ListRequest(objective=objective, exclude_seen=True)
            [made] = make_lists(fitted.published, states, request, ListDefaults(), times.now())
            served = school.get(f"/recommend/{user}", objective=objective, exclude_seen=True)[
                "items"
            ]
            assert served == [
                item | {"score": pytest.approx(item["score"], abs=1e-4)} for item in made.items
            ]


def test_the_quick_model_serves_the_logits_that_its_weights_are_fitted_to(monkeypatch):
    """With weights drawn at random, so that every feature counts."""
    rng = np.random.default_rng(0)
    weights = rng.normal(size=len(mixing.PRIOR_WEIGHTS))
    monkeypatch.setattr(mixing, "fit_weights", lambda *_: weights[None].astype("f"))
    users = np.append(np.zeros(HISTORY_LENGTH + 200, int), np.arange(1, 201).repeat(30))
    items = 20 + (300 * rng.random(len(users)) ** 2).astype(int)  # the first 20 are never opened
    catalogue = catalogue_of(
        340, categories=[[str(key % 7)] if key % 3 else None for key in range(340)]
    )
    corpus = corpus_of(users, rng.permutation(len(users)), items, catalogue)
    model = QuickModel.fit(corpus, None)

    # Replay numbers the items opened from 0, and draws its candidates from among them.
    keys, openings = np.unique(items), Openings.of(corpus.log.visits)
    numbered = replace(openings, items=np.searchsorted(keys, openings.items))
    candidates, histories, totals = [], [], Features.totals

    def noting_candidates(features, chosen, n_items):
        candidates.extend(chosen)
        histories.extend(features.histories)
        return totals(features, chosen, n_items)

    appeal = np.zeros((len(keys) + 1, len(mixing.PRIOR_APPEAL)), "f")
    with monkeypatch.context() as patch:
        patch.setattr(Features, "totals", noting_candidates)
        ticks = range(len(users) - 150, len(users))
        batches = list(replay.replay(numbered, ticks, appeal, model.statistics, rng))
    logits = np.concatenate([(one.features - one.chosen[:, None]) @ weights for one in batches])
    assert max(np.count_nonzero(history >= 0) for history in histories) == HISTORY_LENGTH

    for history, chosen, fitted in zip(histories, candidates, logits, strict=True):
        served = model.log_probabilities(keys[history[history >= 0][::-1]], len(catalogue))
        personal = served[keys[chosen]] - model.appeal[chosen]
        np.testing.assert_allclose(
            (personal - personal[0])[chosen >= 0], fitted[chosen >= 0], atol=2e-3
        )
