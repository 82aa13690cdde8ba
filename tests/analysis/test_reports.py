"""Evaluation, explanations and the dashboard, on a world whose truth is known."""

import json
import re

import numpy as np
import pytest

from app.analysis.timeline import timeline
from app.cli.local import local_service
from app.models.returns.model import ReturnsModel
from app.serving.lookups import user_record
from app.simulation.client import Trial, arrival_rows, post_catalogue, post_rows
from app.simulation.play import play
from tests.browser import assert_fits, chromium, press, sign_in
from tests.samples import DAY, event, shop
from tests.shell import Shell

TRIAL = Trial("bait", 1_000, 120, 200, 0)
MARKUP = '<script>document.title="run"</script><img src=x>"\''
KEY = "sesame"


@pytest.fixture(scope="module")
def bait(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('bait')}/bait.db"
    with local_service(url, api_key=KEY) as service:
        client = service.client
        client.headers["authorization"] = f"Bearer {KEY}"
        world, rng = TRIAL.make_world()
        post_catalogue(client, TRIAL, world)
        lead = world.item_vectors @ (world.tastes[:, 1] - world.tastes[:, 0]).mean(axis=0)
        labels = [
            {"item_id": TRIAL.item_id(i), "categories": ["deep" if value > 0 else "bait"]}
            for i, value in enumerate(lead)
        ]
        client.post(
            "/items", json=[*labels, {"item_id": MARKUP, "title": MARKUP, "vector": [1] * 10}]
        )
        client.post("/events", json={"user_id": MARKUP, "item_id": MARKUP})
        client.post("/users", json={"user_id": MARKUP, "arm": MARKUP})
        unplaced = {"item_id": "long", "title": "\u202e" + "W" * 1_999, "available": False}
        client.post("/items", json=unplaced)
        client.put("/scenarios/home", json={"n": 5})
        client.post("/experiments", json={"name": "x", "arms": {MARKUP: {}, "b": {"n": 3}}})
        post_rows(client, "arrivals", arrival_rows(TRIAL, play(world, TRIAL.days, rng)), True)
        client.post("/refit?wait=true")
        yield service, url, lead


def test_the_report_finds_the_bait(bait):
    service, _, lead = bait
    rows = service.client.get("/report/items", params={"n": 200, "search": "ITEM-"}).json()["rows"]
    truth = np.array([lead[int(row["item_id"].rpartition("-")[2])] for row in rows])
    assert (truth[:50] > 0).all()
    assert (truth[-50:] < 0).all()
    categories = service.client.get("/report/categories").json()["rows"]
    assert [(row["category"], row["verdict"]) for row in categories] == [
        ("deep", "lasting"),
        ("bait", "fleeting"),
    ]
    assert service.client.get("/report/items", params={"search": "%"}).json()["matches"] == 0


def test_every_surface_says_the_same_when_the_log_cannot_tell(service, shell):
    shop(service)
    service.work()
    report = service.get("/report/items")
    assert (report["can_tell"], report["rows"][0]["utility"]) == (False, None)
    assert report["note"] == service.get("/status")["evidence"]["message"]
    assert "Your log does not show" in service.client.get("/").text
    assert report["note"] in shell.run("evaluate")


def test_explanations_add_up_to_the_score(start_service):
    service = start_service(estimator="paper")
    shop(service)
    service.work()
    for item in service.get("/recommend/ada", objective="engagement", explain=True)["items"]:
        assert item["impulse"] + item["utility"] == pytest.approx(item["score"], abs=1e-6)
    assert all(
        item["utility"] == pytest.approx(item["score"])
        for item in service.get("/recommend/ada", objective="utility", explain=True)["items"]
    )
    assert "utility" not in service.get("/recommend/ada")["items"][0]


def test_the_timeline_is_the_models_rate(service):
    shop(service)
    service.work()
    record = user_record(service.service, "ada")
    model, starts, snapshot = record.model, record.visits.starts, record.snapshot
    estimator = snapshot.models[ReturnsModel].estimator
    line = timeline(record.visits, model, estimator, snapshot.catalogue.vectors)
    for moment, rates in zip(line.moments[::20], line.rates.T[::20], strict=True):
        ages = (moment - starts[starts < moment, None]) / 86_400e6
        excited = (model.strengths * model.decays * np.exp(-model.decays * ages)).sum(axis=0)
        assert rates == pytest.approx([model.base_rate, *excited], rel=1e-4, abs=1e-9)


def test_evaluate_reports_in_three_forms_and_changes_nothing(bait, tmp_path, monkeypatch, capsys):
    service, url, _ = bait
    before = service.client.get(f"/users/{TRIAL.user_id(0)}").json()
    shell = Shell(url, tmp_path, monkeypatch, capsys)
    found = json.loads(shell.run("evaluate", "--json", "--html", tmp_path / "report.html"))
    assert found["returns"]["nats_per_visit_over"]["Poisson on the clock"]["low"] > 0.1
    assert found["returns"]["actual_over_forecast"]["value"] == pytest.approx(1, abs=0.1)
    assert found["returns"]["rescaled_quantiles"] == pytest.approx(np.linspace(0, 1, 51), abs=0.03)
    assert found["lists"]["utility_engagement_overlap"]["high"] < 0.8
    assert found["data"]["cannot_tell_because"] is None
    html = (tmp_path / "report.html").read_text()
    assert html.count("<figure>") == 2
    assert not re.search(r'<script|src="(?!data:)', html)
    for width in (1280, 360):
        with chromium(width) as page:
            page.goto((tmp_path / "report.html").as_uri())
            assert_fits(page)
    after = service.client.get(f"/users/{TRIAL.user_id(0)}").json()
    assert after["model"]["fitted_at"] == before["model"]["fitted_at"]


@pytest.mark.parametrize("n_events", [1, 3, 40])
def test_evaluate_says_when_a_log_is_too_short(
    service, database_url, tmp_path, monkeypatch, capsys, n_events
):
    shell = Shell(database_url, tmp_path, monkeypatch, capsys)
    with pytest.raises(SystemExit, match="nothing to evaluate"):
        shell.run("evaluate")
    service.post("/events", [event("ada", n % 7, n * DAY) for n in range(n_events)])
    assert "too few users" in shell.run("evaluate", "--html", tmp_path / "report.html")
    assert json.loads(shell.run("evaluate", "--json"))["data"]["events"] == n_events


@pytest.mark.parametrize("width", [1280, 360])
def test_every_page_fits_the_screen_and_runs_nothing(bait, width):
    url = bait[0].url
    with chromium(width) as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(url)
        sign_in(page, KEY)
        assert "The pull soon fades after bait." in page.locator("main").inner_text()
        for path, n_charts in {
            "": 1,
            "users?order=drifting": 0,
            f"user?id={TRIAL.user_id(0)}": 1,
            "catalogue": 1,
            "catalogue?subject=categories": 1,
            "item?id=long": 0,
            "scenarios": 0,
            "scenario?name=home": 0,
            "experiments": 0,
            "experiment?name=x": 0,
            "catalogue?search=www": 0,
        }.items():
            assert page.goto(f"{url}/dashboard/{path}".rstrip("/")).status == 200
            assert page.locator("figure").count() == n_charts
            assert_fits(page)
        assert page.locator("td.text").inner_text().startswith("W" * 89 + "… hidden")

        press(page, "Users", "link")
        press(page, MARKUP, "link")
        assert page.locator("h1").inner_text() == MARKUP
        assert page.locator("figure").count() == 0  # one visit cannot be split
        page.locator("#history").get_by_role("link").click()
        page.wait_for_url("**/item?*")
        assert page.locator("h1").inner_text() == MARKUP
        assert all(one.startswith((url, "data:")) for one in requested)
