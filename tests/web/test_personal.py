"""The default set-up on a bare log."""

import time

import numpy as np
import pytest

from app.cli.local import local_service
from app.simulation.client import Trial
from app.simulation.loop import Policy, run_loop
from tests.models.item_vectors.test_item_vectors import TOPICS, topical_events
from tests.samples import DAY, arrival, event, shop


@pytest.fixture
def bare(service):
    service.post("/events", topical_events())
    service.work()
    return service


def topics(reply):
    return {item["item_id"].partition("-")[0] for item in reply["items"]}


def scores(service, **query):
    return {i["item_id"]: i["score"] for i in service.get("/recommend/u0", n=99, **query)["items"]}


def test_the_default_objective_is_balanced_with_supplied_vectors_or_none(bare):
    reply = bare.get("/recommend/u1")
    assert (reply["objective"], reply["basis"], topics(reply)) == ("balanced", "taste", {"jazz"})
    assert bare.get("/status")["evidence"]["basis"] == "taste"
    shop(bare)
    bare.work()
    assert bare.get("/recommend/u1")["objective"] == "balanced"


def test_a_set_weight_adds_that_much_utility_to_the_chances(bare, start_service):
    chances, by_utility = scores(bare), scores(bare, objective="utility")
    for log_probabilities in (chances, scores(bare, objective="next")):
        assert np.exp(list(log_probabilities.values())).sum() == pytest.approx(1, abs=1e-4)
    expected = {item: chances[item] + 3 * by_utility[item] for item in chances}
    assert scores(start_service(utility_weight=3)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("objective", ["utility", "next", "balanced"])
def test_recent_items_and_first_events_personalise(bare, objective):
    assert bare.get("/recommend/new", objective=objective)["source"] == "population"
    recent = ["ships-1", "unknown", "ships-2"]
    reply = bare.get("/recommend/new", objective=objective, recent=recent, exclude_seen=True)
    assert (reply["source"], topics(reply)) == ("personal", {"ships"})
    assert not {item["item_id"] for item in reply["items"]} & set(recent)
    assert bare.client.get("/users/new").status_code == 404

    bare.post("/events", [event("new", "cats-1", 12 * DAY), event("new", "cats-2", 12 * DAY + 9)])
    bare.work()
    reply = bare.get("/recommend/new", objective=objective)
    assert (reply["source"], topics(reply)) == ("personal", {"cats"})


def test_an_item_that_nothing_places_comes_last(bare):
    bare.post("/events", event("u1", "blank"))
    assert bare.ids("/recommend/u0", objective="utility", n=99)[-1] == "blank"


def test_weights_weight_a_visits_vector(service):
    service.post("/items", [{"item_id": "a", "vector": [1, 0]}, {"item_id": "b", "vector": [0, 1]}])
    service.post("/events", [event("ada", "a", weight=3), event("ada", "b", 1, weight=4)])
    service.work()
    utility = service.get("/users/ada")["model"]["utility"]
    assert utility / np.linalg.norm(utility) == pytest.approx([0.6, 0.8])


def test_forecasts_add_up_and_follow_activity(service):
    shop(service, users=[f"u{i}" for i in range(20)], visits=20)
    shop(service, users=["busy"], visits=200)
    service.work()
    weekly = [
        service.get(f"/users/u{i}")["model"]["expected_visits_next_7_days"] for i in range(20)
    ]
    busy = service.get("/users/busy")["model"]["expected_visits_next_7_days"]
    assert np.mean(weekly) == pytest.approx(20 * 7 / 40, rel=0.25)
    assert busy == pytest.approx(200 * 7 / 40, rel=0.4)  # one user's latest weeks are noisy
    days = service.get("/status")["forecast"]
    assert sum(day["expected_visits"] for day in days) == pytest.approx(
        sum(weekly) + busy, rel=0.03
    )
    assert all(0 < day["expected_active_users"] < day["expected_visits"] for day in days)


def test_a_live_event_years_after_the_log_spoils_no_fit(service):
    shop(service, users=[f"u{i}" for i in range(20)])
    service.work()
    before = [service.get(f"/users/{user}")["model"]["base_rate"] for user in ("u0", "u1")]
    service.post("/events", {"user_id": "u0", "item_id": "i01", "timestamp": time.time()})
    for step in (service.work, service.refit):
        step()
        after = [service.get(f"/users/{user}")["model"]["base_rate"] for user in ("u0", "u1")]
        assert after == pytest.approx(before, rel=0.1)


def test_in_the_closed_loop_lists_decide_what_users_get(tmp_path):
    policies = Policy("utility"), Policy("utility", temperature=9)
    with local_service(f"sqlite:///{tmp_path}/loop.db") as service:
        outcomes = run_loop(service.client, Trial("null", 20, 120, 200, 0), policies)
    # Taste points at utility in this world, so following it beats near-random lists.
    greedy, exploring = (outcome.utility_per_visit for outcome in outcomes.values())
    assert greedy > exploring + 0.01 > 0.3


def test_a_few_visits_seconds_apart_forecast_a_few_more(service):
    service.post("/arrivals", [arrival("ada", ["a"], second) for second in range(3)])
    service.work()
    weekly = service.get("/users/ada")["model"]["expected_visits_next_7_days"]
    assert 1 < weekly < 200
    days = service.get("/status")["forecast"]
    assert sum(day["expected_visits"] for day in days) == pytest.approx(weekly, rel=0.01)


def test_titles_steer_a_list_before_there_are_events_and_unopened_items_do_not_lead(service):
    names = [f"{topic}-{n}" for topic in TOPICS for n in range(30)]
    service.post("/items", [{"item_id": name, "title": name} for name in names])
    service.work()
    assert topics(service.get("/recommend/new", recent="jazz-1")) == {"jazz"}
    service.post("/events", topical_events())
    service.work()
    assert all(int(item.partition("-")[2]) < 25 for item in service.ids("/recommend/new", n=70))


def test_a_popularity_discount_takes_away_the_head_start_of_the_hits(bare):
    plain, levelled = (
        [
            item["score"]
            for item in bare.get("/recommend/new", n=12, popularity_discount=share)["items"]
        ]
        for share in (0, 1)
    )
    assert levelled == pytest.approx([plain[9]] * 10 + plain[10:], abs=1e-5)
    assert plain[0] > plain[9] + 0.01
