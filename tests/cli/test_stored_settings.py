"""What shapes a model lives in the database."""

import json
import socket

import pytest

from tests.samples import DAY, event

WEIGHTS = '{"ping": 0}'


@pytest.fixture
def pinged(start_service):
    """Everyone pings one item far more often than they open any other."""
    service = start_service(event_weights=WEIGHTS, visit_gap_minutes=5, estimator="paper")
    days = [(user, day) for user in range(20) for day in range(10)]
    rows = [event(user, f"film-{day % 4}", day * DAY) for user, day in days]
    for hour in range(1, 4):
        rows += [event(u, "beacon", d * DAY + 3_600 * hour, event_type="ping") for u, d in days]
    service.post("/events", rows)
    service.work()
    return service


def first_item(service):
    return service.ids("/recommend/0", objective="next")[0]


def fitted_visits(service):
    return service.get("/users/0")["model"]["visits"]


def test_a_refit_that_names_no_settings_uses_the_stored_ones(pinged, shell):
    assert "with the paper estimator" in shell.run("refit")
    pinged.work()
    assert first_item(pinged) != "beacon"
    assert fitted_visits(pinged) == 10
    assert pinged.get("/status")["settings"] == {
        "estimator": "paper",
        "visit_gap_minutes": 5,
        "event_weights": {"ping": 0},
        "sessions": "content",
    }


def test_every_process_follows_a_value_that_one_of_them_names(pinged, shell):
    assert "with the paper estimator" in shell.run("refit", event_weights="{}")
    pinged.post("/events", event(0, "film-1", 11 * DAY))
    pinged.work()
    assert first_item(pinged) == "beacon"
    assert fitted_visits(pinged) == pinged.get("/users/0")["visits"] == 41


def test_evaluate_tries_a_value_without_storing_it(pinged, shell):
    def events_evaluated(**settings):
        return json.loads(shell.run("evaluate", "--json", **settings))["data"]["events"]

    assert events_evaluated(event_weights="{}") == 800
    assert events_evaluated() == 200
    assert not pinged.work()


def test_a_service_that_cannot_start_stores_nothing(start_service, shell):
    service = start_service(objective="engagement")
    service.post("/events", event("ada", "a"))
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="in use"):
        shell.run("serve", "--port", taken.getsockname()[1], estimator="paper")
    assert service.snapshot().recipe.estimator == "pooled"
    assert shell.stored("recommendations")[0]["objective"] == "engagement"
