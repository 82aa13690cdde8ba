"""The transformer, trained once on a classroom and then served from each database."""

import numpy as np
import pytest

from app.models.transformer.model import Transformer
from app.models.transformer.training import Trainer
from app.simulation.client import Trial, arrival_rows, post_catalogue, post_rows
from app.simulation.play import play
from tests.samples import DAY, event

TRIAL = Trial("classroom", 120, 140, 100, 0)
TRAINED = []


@pytest.fixture
def school(service, monkeypatch):
    fit = Transformer.fit

    def train_once(*arguments):
        TRAINED[:] = TRAINED or [fit(*arguments)]
        return TRAINED[0]

    monkeypatch.setattr(Transformer, "fit", train_once)
    world, rng = TRIAL.make_world()
    post_catalogue(service.client, TRIAL, world)
    post_rows(service.client, "arrivals", arrival_rows(TRIAL, play(world, TRIAL.days, rng)), True)
    service.work()
    assert service.get(f"/recommend/{TRIAL.user_id(0)}", objective="next")["model"] == "quick"
    assert service.work_on_transformer()
    return service


def place_of(service, item, user, **query):
    return service.ids(f"/recommend/{user}", n=200, **{"objective": "next"} | query).index(item)


def test_the_list_follows_what_the_class_has_just_opened(school):
    pupil, outsider = TRIAL.user_id(0), TRIAL.user_id(40)
    assert school.get("/status")["transformer"]["published"]
    reply = school.get(f"/recommend/{pupil}", objective="next", n=200)
    assert reply["model"] == "transformer"
    assert np.exp([item["score"] for item in reply["items"]]).sum() == pytest.approx(1, abs=1e-3)

    school.post("/items", {"item_id": "new", "categories": ["fresh"]})
    classmates = [TRIAL.user_id(n) for n in range(1, 25)]
    school.post("/events", [{"user_id": user, "item_id": "new"} for user in classmates])
    assert place_of(school, "new", pupil) < 3
    assert place_of(school, "new", pupil, objective="balanced") < 3
    assert place_of(school, "new", outsider) > 10
    assert "new" not in school.ids(
        f"/recommend/{pupil}", objective="next", exclude_category="fresh"
    )
    candidates = [reply["items"][9]["item_id"], "new"]
    ranked = school.post("/rank", {"user_id": pupil, "items": candidates, "objective": "next"})
    assert (ranked["model"], ranked["items"][0]["item_id"]) == ("transformer", "new")

    for user in classmates:
        school.client.delete(f"/users/{user}")
    assert place_of(school, "new", pupil) > 10


def test_a_group_needs_five_people_with_events(school):
    def own_list():
        return school.get("/recommend/asker", objective="next")["items"]

    members = ["asker", *(f"member{n}" for n in range(9))]
    school.post("/events", {"user_id": "asker", "item_id": TRIAL.item_id(1)})
    alone = own_list()
    school.post("/users", [{"user_id": user, "group_id": "club"} for user in members])
    for number, user in enumerate(members[1:5], 2):
        assert own_list() == alone, f"{number - 1} people"
        school.post("/events", {"user_id": user, "item_id": TRIAL.item_id(7)})
    assert own_list() != alone


def test_a_transformer_that_is_no_better_is_not_served(service, monkeypatch):
    monkeypatch.setattr(Trainer, "learn", lambda *_: None)
    steps = [(user, step) for user in range(100) for step in range(10)]
    service.post("/events", [event(f"u{u}", (u + step) % 30, step * DAY + u) for u, step in steps])
    service.work()
    service.train()
    assert service.get("/status")["transformer"]["published"] is False
    assert service.get("/recommend/u1", objective="next")["model"] == "quick"


def test_training_an_empty_service_is_harmless(service):
    service.train()
    assert service.get("/recommend/ada", objective="next")["items"] == []
