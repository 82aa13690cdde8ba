import numpy as np
import pytest
from sqlalchemy import update

from app import times
from app.models.quick.model import QuickModel
from app.models.returns.estimators import UserFitter
from app.models.returns.model import ReturnsModel
from app.serving.status import figures_of
from app.store import corpus, fits, tables
from app.store.fits import Fit, read_fits, save_fits
from app.store.jobs import LeaseLost, claim, job_state
from app.worker import refit, returns, schedule
from app.worker.schedule import generation_is_due
from tests.samples import DAY, arrival, event, shop


def model(service, user):
    """Without its forecasts, which move on with the present."""
    fit = service.get(f"/users/{user}")["model"]
    return fit and {name: fit[name] for name in fit if not name.endswith(("_days", "_from"))}


def during_fits(monkeypatch, action):
    fit = UserFitter.__call__

    def disturbed(self, visits):
        models = fit(self, visits)
        action(visits, models)
        return models

    monkeypatch.setattr(UserFitter, "__call__", disturbed)


@pytest.fixture
def fitted(service):
    shop(service, visits=60)
    assert service.work()
    return service


def test_only_the_changed_user_is_refitted(fitted):
    ada, bob = model(fitted, "ada"), model(fitted, "bob")
    assert not fitted.work()
    fitted.post("/events", event("ada", "i03", 41 * DAY))
    assert fitted.get("/status")["pending_users"] == 1
    assert fitted.work()
    assert fitted.get("/status")["pending_users"] == 0
    assert model(fitted, "ada")["visits"] == 61
    assert model(fitted, "ada")["utility"] != ada["utility"]
    assert model(fitted, "bob") == bob


def test_a_retry_causes_no_refit(fitted):
    shop(fitted, visits=60)
    assert not fitted.work()


@pytest.mark.parametrize("estimator", ["pooled", "paper"])
def test_ties_empty_visits_and_impressions_fit(start_service, estimator):
    service = start_service(estimator=estimator)
    moments = list(zip([0, 60, 60, 60, 3600], "abcde", strict=True))
    service.post("/events", [{"user_id": "e", "item_id": i, "timestamp": t} for t, i in moments])
    service.post("/arrivals", [{"user_id": "a", "items": [i], "timestamp": t} for t, i in moments])
    service.post("/arrivals", arrival("empty", []))
    service.post("/events", event("shown", "a", event_type="impression"))
    service.work()
    for user, visits in (("e", 2), ("a", 5), ("empty", 1)):
        fit = model(service, user)
        assert fit["visits"] == visits
        assert np.isfinite([*fit["utility"], *fit["impulse"], fit["base_rate"]]).all()
        assert fit["impulse_decay"] > fit["utility_decay"] > 0
    assert model(service, "shown") is None
    status = service.get("/status")
    assert (status["pending_users"], status["last_error"]) == (0, None)


@pytest.mark.parametrize("whole", [False, True], ids=["between generations", "in a generation"])
@pytest.mark.parametrize("raises", [False, True], ids=["not finite", "exception"])
def test_a_failed_fit_keeps_the_last_model_and_stops_nobody(fitted, monkeypatch, whole, raises):
    def fail_ada(visits, models):
        if raises and 1 in visits.user_keys:
            raise ArithmeticError("on purpose")
        models.base_rate[visits.user_keys == 1] = np.nan

    before = model(fitted, "ada")
    during_fits(monkeypatch, fail_ada)
    fitted.post("/events", [event(user, "i03", 41 * DAY) for user in ("ada", "bob")])
    fitted.refit() if whole else fitted.work()
    assert model(fitted, "ada") == before
    assert model(fitted, "bob")["visits"] == 61
    assert "failed for 1 user" in fitted.get("/status")["last_error"]

    monkeypatch.undo()
    fitted.refit()
    assert model(fitted, "ada")["visits"] == 61
    assert fitted.get("/status")["last_error"] is None


def test_a_failed_generation_leaves_the_last_one_serving(fitted, monkeypatch):
    before = fitted.get("/recommend/ada")
    monkeypatch.setattr(QuickModel, "fit", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fitted.refit()
    assert fitted.get("/recommend/ada") == before
    assert "ZeroDivisionError" in fitted.get("/status")["last_error"]

    monkeypatch.undo()
    assert not fitted.work()
    monkeypatch.setattr(schedule, "RETRY_AFTER", 0)
    assert fitted.work()
    assert fitted.get("/status")["last_error"] is None
    assert not fitted.work()


def test_an_event_during_a_fit_is_fitted_next(service, monkeypatch):
    shop(service)
    during_fits(monkeypatch, lambda *_: service.post("/events", event("ada", "i03", 41 * DAY)))
    service.work()
    assert service.get("/status")["pending_users"] == 1
    service.work()
    assert model(service, "ada")["visits"] == 31


def test_a_user_erased_during_their_fit_stays_erased(fitted, monkeypatch):
    during_fits(monkeypatch, lambda *_: fitted.client.delete("/users/ada"))
    fitted.refit()
    with fitted.database.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM fits").scalar() == 2


def test_a_stalled_worker_cannot_publish_over_its_successor(fitted):
    stalled = claim(fitted.database, "returns")
    assert claim(fitted.database, "returns") is None
    with fitted.database.write() as connection:
        connection.execute(update(tables.jobs).values(expires_at=1))
    assert claim(fitted.database, "returns") is not None
    with pytest.raises(LeaseLost):
        fitted.job.new_generation(stalled)
    stalled.release()
    with fitted.database.read() as connection:
        assert job_state(connection, "returns").held


def test_generations_follow_growth_item_changes_and_the_day(fitted):
    def due(seconds):
        with fitted.database.read() as connection:
            return generation_is_due(connection, times.now() + seconds * times.SECOND)

    fitted.post("/items", {"item_id": "i00", "available": False})
    assert not due(9 * DAY)
    fitted.post("/events", event("ada", "i01"))
    assert (due(3_600), due(DAY)) == (False, True)
    fitted.post("/items", {"item_id": "i00", "title": "New"})
    assert (due(-60), due(3_600)) == (False, True)
    fitted.post("/events", [event("ada", "i01", second) for second in range(40)])
    assert due(-60)


def test_new_settings_start_a_generation(fitted, start_service):
    assert not start_service().work()
    assert start_service(visit_gap_minutes=5).work()


def test_shards_give_the_same_fits_as_one_batch(fitted, monkeypatch):
    whole = model(fitted, "cy")
    monkeypatch.setattr(corpus, "SHARD_ROWS", 10)
    fitted.refit()
    assert model(fitted, "cy")["utility"] == pytest.approx(whole["utility"], abs=0.01)

    fitted.post("/events", [event(user, "i03", 41 * DAY) for user in ("ada", "bob", "cy")])
    while fitted.work():
        pass
    assert [model(fitted, user)["visits"] for user in ("ada", "bob", "cy")] == [61] * 3


def test_a_new_vector_space_is_served_only_with_its_fits(fitted):
    before = fitted.get("/recommend/ada")
    fitted.post("/items", [{"item_id": f"i{i:02}", "vector": [1, i]} for i in range(20)])
    assert fitted.get("/recommend/ada") == before
    fitted.refit()
    assert len(model(fitted, "ada")["utility"]) == 2


def test_a_user_refitted_during_a_generation_is_not_left_behind(fitted, monkeypatch):
    monkeypatch.setattr(returns, "PENDING_TURN_SECONDS", 0)
    monkeypatch.setattr(returns, "PENDING_REST_FACTOR", 0)
    seen = []

    def visit_once(stage, *_):
        if stage == "learning" and not seen:
            fitted.post("/events", event("ada", "i03", 41 * DAY))
        seen.extend([model(fitted, "ada")["visits"]] * (stage != "loading"))

    lease = claim(fitted.database, "returns")
    fitted.job.new_generation(lease, visit_once)
    lease.release()
    assert seen[-1] == 61
    assert fitted.work()
    assert model(fitted, "ada")["visits"] == 61


def test_a_log_too_large_for_one_task_still_gets_every_fit_and_exact_totals(service, monkeypatch):
    users = [f"u{n}" for n in range(40)]
    shop(service, users=users, visits=10)
    monkeypatch.setattr(fits, "USERS_PER_PAGE", 8)
    service.work()
    assert service.get("/status")["pending_users"] == 0

    def totals():
        with service.service.reading() as (snapshot, connection):
            return figures_of(snapshot, connection), snapshot.catalogue.born_at

    whole, born_at = totals()
    learned_from, fit = [], ReturnsModel.fit
    monkeypatch.setattr(
        ReturnsModel, "fit", lambda log, models: learned_from.append(log) or fit(log, models)
    )
    monkeypatch.setattr(refit, "MOST_SHARED_ROWS", 150)
    monkeypatch.setattr(refit, "SHARDS_AHEAD", 2)
    monkeypatch.setattr(corpus, "SHARD_ROWS", 100)
    service.refit()
    sampled, born_at_when_sampled = totals()

    [sample] = learned_from
    assert 0 < len(sample.typical_visits) < len(sample.log.visits) <= 15
    assert [model(service, user)["visits"] for user in users] == [10] * 40
    assert sampled.traffic[:, 0].sum() == 400
    assert sampled.until == whole.until
    np.testing.assert_array_equal(sampled.traffic, whole.traffic)
    np.testing.assert_array_equal(born_at_when_sampled, born_at)


def test_an_item_that_comes_during_a_generation_waits_for_the_next_fit(fitted, monkeypatch):
    read = refit.read_shard

    def read_later(**arguments):
        fitted.post("/events", event("ada", "newcomer", 41 * DAY))
        return read(**arguments)

    monkeypatch.setattr(refit, "read_shard", read_later)
    fitted.refit()
    status = fitted.get("/status")
    assert (status["pending_users"], status["last_error"]) == (1, None)


def test_a_late_shard_cannot_undo_a_newer_fit(fitted):
    with fitted.database.write() as connection:
        for version, stored in ((5, b"first\0"), (7, b"\0newer"), (5, b"late\0\0")):
            save_fits(connection, 99, [Fit(1, version, 0, stored), Fit(2, 1, 0, None)])
        assert read_fits(connection, 99, [1, 2]) == [Fit(1, 7, 0, b"\0newer")]


def test_the_fits_of_failed_generations_do_not_pile_up(fitted, monkeypatch):
    monkeypatch.setattr(refit, "check_generation", lambda *_: 1 / 0)
    for _ in range(3):
        with pytest.raises(ZeroDivisionError):
            fitted.refit()
    with fitted.database.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM fits").scalar() == 6
    assert model(fitted, "ada")["visits"] == 60


def test_fits_between_generations_keep_to_the_generations_settings(
    fitted, start_service, monkeypatch
):
    start_service(visit_gap_minutes=100 * 24 * 60)  # which would make all of a log one visit
    monkeypatch.setattr(returns, "generation_is_due", lambda *_: False)
    fitted.post("/events", event("ada", "i03", 41 * DAY))
    fitted.post("/events", event("ada", "i04", 42 * DAY))
    assert fitted.work()
    assert model(fitted, "ada")["visits"] == 62


def test_a_failed_fit_keeps_no_model_of_another_vector_space(fitted, monkeypatch):
    def fail_ada(visits, models):
        models.base_rate[visits.user_keys == 1] = np.nan

    fitted.post("/items", [{"item_id": f"i{i:02}", "vector": [1, i]} for i in range(20)])
    during_fits(monkeypatch, fail_ada)
    fitted.refit()
    assert model(fitted, "ada") is None
    assert fitted.get("/recommend/ada", objective="utility")["source"] == "population"
