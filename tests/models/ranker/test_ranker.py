from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax

from app import times
from app.data.events import IMPRESSION_CODE, Events
from app.data.history import NO_HISTORY, Histories, histories_of
from app.data.log import Log
from app.data.openings import Openings
from app.data.opinions import RatingScale
from app.models.interface import Models
from app.models.quick.model import QuickModel
from app.models.ranker import fitting
from app.models.ranker.crowd import EASE_PENALTY, CrowdCounter
from app.models.ranker.features import N_CONTEXTS, SIZES, RankingFeatures, Situation
from app.models.ranker.model import Ranker
from app.models.ranker.pool import Pool
from tests.samples import catalogue_of, corpus_of, visits_of

N_USERS, N_VISITS, N_FILMS = 150, 8, 60


def fit(corpus):
    models = Models(QuickModel.fit(corpus, Models()))
    return models.plus(Ranker.fit(corpus, models))


@pytest.fixture(scope="module")
def cinema():
    """A visit is one of the first films, the hits more often, and maybe then its own extra."""
    rng = np.random.default_rng(0)
    films = (N_FILMS * rng.random(N_USERS * N_VISITS) ** 2).astype(int)
    starts = rng.integers(100 * times.DAY, size=len(films))
    users, goes_on = np.arange(N_USERS).repeat(N_VISITS), rng.random(len(films)) < 0.6
    return corpus_of(
        users=np.append(users, users[goes_on]),
        times=np.append(starts, starts[goes_on] + times.MINUTE),
        items=np.append(films, films[goes_on] + N_FILMS),
        catalogue=catalogue_of(
            2 * N_FILMS + 5, categories=[[str(n % 7)] for n in range(2 * N_FILMS + 5)]
        ),
    )


def test_it_gives_what_follows_mid_visit_and_what_people_come_back_for_after_a_break(cinema):
    models = fit(cinema)
    history = NO_HISTORY.followed_by(np.array([30]), cinema.now)
    soon, later = (
        models[Ranker].log_probabilities(history, cinema.now + wait, len(cinema.catalogue), models)
        for wait in (times.MINUTE, 3 * times.DAY)
    )
    assert soon.argmax() == 30 + N_FILMS
    assert later[0] > soon[0] + 0.5
    assert later[30 + N_FILMS] < soon[30 + N_FILMS] - 0.5
    assert np.exp([soon, later]).sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert models[Ranker].check.hits > models[Ranker].check.rival_hits


def test_weights_that_lose_the_check_give_way_to_the_best_rival(cinema, monkeypatch):
    real = fitting.fit_to_wishes
    monkeypatch.setattr(fitting, "fit_to_wishes", lambda *a, **k: -real(*a[:2]))
    models = fit(cinema)
    check, weights = models[Ranker].check, models[Ranker].weights.among_unseen
    assert check.has_lost
    assert check.hits < check.rival_hits
    assert np.array_equal(weights > 0, fitting.RIVALS[check.best_rival] > 0)


def test_an_old_log_stands_still_and_a_live_one_follows_the_clock(cinema):
    ranker = fit(cinema.before(times.DAY))[Ranker]
    soon, much_later = ranker.newest + times.DAY, ranker.newest + 99 * times.DAY
    assert ranker.present(NO_HISTORY, soon) == soon
    assert ranker.present(NO_HISTORY, much_later) == ranker.newest
    live = NO_HISTORY.followed_by(np.array([1]), much_later - times.HOUR)
    assert ranker.present(live, much_later) == much_later


def test_it_serves_the_logits_that_its_weights_are_fitted_to(cinema):
    """One history against a padded batch, with random weights so that every feature counts."""
    rng, models = np.random.default_rng(0), fit(cinema)
    quick, n_items = models[QuickModel], len(cinema.catalogue)
    histories = histories_of(cinema.log, np.arange(3))
    histories += [NO_HISTORY, histories[0].followed_by(rng.integers(n_items, size=600), cinema.now)]
    situations = [
        Situation.of(one, cinema.now, quick.numbers(n_items), RatingScale(), times.HOUR)
        for one in histories
    ]
    situations = [
        replace(
            one,
            strengths=rng.random(len(one.items)) + 0.1,
            passed_over=rng.integers(n_items, size=3),
        )
        for one in situations
    ]
    weights = rng.normal(size=(N_CONTEXTS, sum(SIZES))).astype("f")
    batch = RankingFeatures(quick.statistics, models[Ranker].crowd, situations)
    items = np.tile(np.arange(2 * N_FILMS), (len(situations), 1))
    values = batch.of_items(items, batch.quick.totals(items, n_items))
    pool = Pool.of(quick.statistics, models[Ranker].crowd)
    for situation, features, context in zip(situations, values, batch.contexts, strict=True):
        [alone] = replace(batch, situations=[situation]).logits(weights[None], pool)
        served = alone.values[0, pool.places(items[0])]
        np.testing.assert_allclose(
            log_softmax(served), log_softmax(features @ (context @ weights)), atol=5e-3
        )


def test_a_replayed_history_holds_nothing_from_after_its_moment():
    moments = np.array([10, 20, 30])
    others = Events(
        users=np.zeros(3, int),
        identities=moments,
        starts=moments,
        ends=moments,
        items=np.array([7, 8, 9]),
        types=np.full(3, IMPRESSION_CODE),
        weights=np.zeros(3),
        opinions=np.ones(3),
    )
    log = Log(visits_of(np.zeros(3, int), moments, np.array([1, 2, 3])), others, others)
    history = Histories(log).before(opening=1, moment=20)
    assert (history.seen, history.opinions.items, history.passed_over[0]) == ([1], [7], [7])


def test_ease_is_each_items_ridge_regression_on_the_others(cinema):
    visits, none = cinema.log.visits, Events.empty()
    openings, moment = Openings.of(visits), 50 * times.DAY
    crowd = CrowdCounter(openings, visits.user_keys, none, none, RatingScale()).before(moment)
    opened = np.zeros((N_USERS, 2 * N_FILMS))
    opened[openings.users[openings.times < moment], openings.items[openings.times < moment]] = 1
    opened = opened[:, crowd.ease_items]
    for column in (0, 17):
        others = np.delete(opened, column, axis=1)
        gram = others.T @ others + EASE_PENALTY * np.eye(others.shape[1])
        expected = np.insert(np.linalg.solve(gram, others.T @ opened[:, column]), column, 0)
        np.testing.assert_allclose(crowd.ease_weights[:, column], expected, atol=1e-4)
