"""Evaluation, explanations and the dashboard, on a world whose truth is known."""

import json
import os
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from app.analysis.timeline import timeline
from app.cli.local import local_service
from app.models.returns.model import ReturnsModel
from app.serving.lookups import user_record
from app.simulation.client import Trial, run_trial
from tests.samples import DAY, START, event, shop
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
        world = run_trial(client, TRIAL).world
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
    assert report["note"] in service.client.get("/").text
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
    assert html.count("data:image/svg") == 3
    assert not re.search(r'<script|src="(?!data:)', html)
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


def test_pages_work_on_an_empty_and_an_unfitted_service(service):
    assert "system2 import events" in service.client.get("/").text
    assert service.client.get("/dashboard/user?id=ada").status_code == 404
    service.post("/arrivals", {"user_id": "ada", "items": [], "timestamp": START})
    for _ in range(2):
        for path in ("/", "/dashboard/user?id=ada", "/dashboard/catalogue?subject=categories"):
            assert service.client.get(path).status_code == 200
        service.work()


@pytest.mark.parametrize("width", [1280, 390])
def test_the_dashboard_in_a_browser(bait, width):
    chromium, url = shutil.which("chromium") or shutil.which("google-chrome"), bait[0].url
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": width, "height": 800}
        )
        requested = []
        page.on("request", lambda request: requested.append(request.url))

        def check(plots):
            assert (
                page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * plots
            )
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("script").count() == 0

        assert page.goto(url).status == 401
        for key, heading in (("wrong", "not one of"), (KEY, "Traffic and forecast")):
            page.get_by_label("API key").fill(key)
            page.get_by_role("button", name="Sign in").click()
            page.get_by_text(heading).wait_for()
        check(plots=1)
        assert page.request.get(f"{url}/status").status == 401  # the session opens pages only

        page.get_by_role("link", name=MARKUP).click()
        assert page.locator("h1").inner_text() == MARKUP
        check(plots=1)
        page.get_by_role("link", name="Catalogue").click()
        page.get_by_label("Search").fill(MARKUP)
        with page.expect_navigation():
            page.get_by_role("button", name="Show").click()
        assert page.locator("td.text").inner_text() == f"{MARKUP} {MARKUP}"
        check(plots=1)

        page.goto(url)
        page.get_by_role("button", name="Sign out").click()
        page.get_by_label("API key").wait_for()
        assert all(one.startswith((url, "data:")) for one in requested)
