"""`evaluate` scores the lists that would have been served."""

import json

import numpy as np
import pytest

from app.simulation.client import Trial, arrival_rows, post_catalogue, post_rows
from app.simulation.play import play
from tests.samples import DAY, START, event

ITEMS, USERS = 60, 100


def open_at_random(service, items_opened_last):
    """Eight days of any items, and then two of these."""
    rng = np.random.default_rng(0)
    rows = [
        event(user, int(rng.choice(ITEMS if day < 8 else items_opened_last)), day * DAY + user)
        for user in range(USERS)
        for day in range(10)
    ]
    service.post("/events", rows)


def hit_rates(shell):
    scores = json.loads(shell.run("evaluate", "--json"))["lists"]["scores"]
    return {name: score["hit_rate"]["value"] for name, score in scores.items()}


@pytest.mark.parametrize(
    "unservable",
    [None, {"available": False}, {"expires_at": START}, {"published_at": START + 99 * DAY}],
    ids=["unposted", "hidden", "expired", "unpublished"],
)
def test_an_item_that_cannot_be_served_is_never_a_hit(service, shell, unservable):
    open_at_random(service, items_opened_last=range(30, ITEMS))
    service.post("/items", [{"item_id": item} for item in range(30)])
    if unservable:
        service.post("/items", [{"item_id": item} | unservable for item in range(30, ITEMS)])
    assert set(hit_rates(shell).values()) == {0}


def test_an_item_that_has_expired_since_the_split_still_counts(service, shell):
    open_at_random(service, items_opened_last=range(10))
    expiry = {"title": "Offer", "expires_at": START + 11 * DAY}
    service.post("/items", [{"item_id": item} | expiry for item in range(10)])
    assert set(hit_rates(shell).values()) == {1}


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_live_event_after_an_old_log_is_held_against_no_model(service, shell):
    def lead_over_paper():
        returns = json.loads(shell.run("evaluate", "--json"))["returns"]
        return returns["nats_per_visit_over"]["paper"]["value"]

    moments = np.random.default_rng(0).integers(30 * DAY, size=(USERS, 20)).tolist()
    service.post("/events", [event(u, t % ITEMS, t) for u, own in enumerate(moments) for t in own])
    before = lead_over_paper()
    service.post("/events", {"user_id": "ada", "item_id": 1})
    assert lead_over_paper() == pytest.approx(before, abs=0.1)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_the_basis_that_it_names_is_that_of_the_lists_it_scored(service, shell):
    """Most return times come after the split, since the early visits hold many items."""
    trial = Trial("bait", 900, 120, 100, 0)
    world, rng = trial.make_world()
    post_catalogue(service.client, trial, world)
    post_rows(service.client, "arrivals", arrival_rows(trial, play(world, trial.days, rng)), True)
    long_ago = (trial.first_day - 2) * DAY
    early = [
        {
            "user_id": trial.user_id(user),
            "timestamp": long_ago + user,
            "items": [trial.item_id(item) for item in rng.integers(50, size=230).tolist()],
        }
        for user in range(trial.users)
    ]
    service.post("/arrivals", early)

    found = json.loads(shell.run("evaluate", "--json"))
    assert found["lists"]["utility_engagement_overlap"]["value"] == pytest.approx(1, abs=0.01)
    assert found["data"]["basis"] == "taste"
    assert found["data"]["whole_log_basis"] == "returns"
    assert any("the whole log's differ" in line for line in found["verdict"])
