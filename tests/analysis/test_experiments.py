from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

from app import times
from app.analysis.experiments import MEASURES, compare_arms
from app.analysis.intervals import share
from app.data.users import Assignments
from app.recommend.defaults import Experiment
from app.serving import reports
from app.simulation.play import play
from app.simulation.worlds import make_world
from app.store import corpus
from app.store.erasure import prune
from tests.samples import DAY, START, event, shop


def test_the_share_interval_is_wilsons():
    ours, theirs = share(3, 40), binomtest(3, 40).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize("text", ["utility", "utility,utility", "utility,clicks", "=next,utility"])
def test_a_bad_experiment_is_refused(text):
    with pytest.raises(ValueError, match="two or more different arms"):
        Experiment.parse(text)


def test_identical_arms_differ_about_one_time_in_twenty():
    rng = np.random.default_rng(0)
    visits, keys = play(make_world("null", 400, 20, rng), 30, rng).visits(), np.arange(400)
    differing = Counter()
    for split in range(400):
        experiment = Experiment.parse(f"a{split}=next,b=next")
        assigned = Assignments(keys, [experiment.arm_of(str(key)) for key in keys], keys * 0)
        gaps = compare_arms(assigned, visits, 30 * times.DAY, 0)[1].differences
        differing.update(measure for measure in MEASURES if gaps[measure].excludes_zero)
    assert all(8 <= differing[measure] <= 32 for measure in MEASURES[:2]), differing


def test_requests_that_name_no_objective_are_split_stably_and_counted(start_service):
    service = start_service(experiment="utility, fresh=next")
    shop(service)
    service.work()
    assert service.get("/recommend/ada", objective="engagement")["arm"] is None
    assert service.get("/experiment")["arms"] == []

    replies = {user: service.get(f"/recommend/v{user}") for user in range(60)}
    assert {(r["arm"], r["objective"]) for r in replies.values()} == {
        ("utility", "utility"),
        ("fresh", "next"),
    }
    other = start_service(experiment="utility,fresh=next")
    assert all(
        other.post("/rank", {"user_id": f"v{u}", "items": []})["arm"] == r["arm"]
        for u, r in replies.items()
    )
    counted = {arm["name"]: arm["users"] for arm in service.get("/experiment")["arms"]}
    assert counted == Counter(reply["arm"] for reply in replies.values())

    service.post("/users", {"user_id": "v0", "arm": "ours"})
    assert service.get("/recommend/v0")["arm"] == service.get("/users/v0")["arm"] == "ours"


@pytest.mark.parametrize("live_rows", [10**6, 0], ids=["live", "from the generation"])
def test_those_who_never_came_back_count(service, monkeypatch, live_rows):
    monkeypatch.setattr(reports, "LIVE_COMPARISON_ROWS", live_rows)
    monkeypatch.setattr(corpus, "SHARD_ROWS", 60)
    service.post(
        "/users",
        [
            {"user_id": f"{arm}{n}", "arm": arm, "assigned_at": START}
            for arm in "ab"
            for n in range(10)
        ],
    )
    service.post(
        "/users",
        [
            {"user_id": "a0", "arm": "a"},
            {"user_id": "late", "arm": "b", "assigned_at": START + 39 * DAY},
        ],
    )
    rows = [event(f"a{n}", "x", seconds) for n in range(10) for seconds in (-DAY, 60)]  # no returns
    rows += [
        event("a0", "x", 3 * DAY),
        event("a1", "x", 20 * DAY),
        event("outsider", "x", 40 * DAY),
    ]
    service.post("/events", rows + [event(f"b{n}", "x", DAY) for n in range(9)])
    service.work()
    a, b = service.get("/experiment")["arms"]
    assert (a["users"], b["users"]) == (10, 11)
    assert [a["measures"][m]["value"] for m in MEASURES] == pytest.approx(
        [2 / 400, 0.1, 0.2], rel=1e-3
    )
    assert b["differences"]["back_within_7_days"]["value"] == pytest.approx(0.8)
    assert b["differences"]["back_within_7_days"]["low"] > 0


def test_arms_are_compared_within_their_own_randomisation(start_service):
    service = start_service(experiment="engagement,utility")
    service.post("/users", [{"user_id": arm, "arm": arm} for arm in ("ours", "system2")])
    for user in range(10):
        service.get(f"/recommend/{user}")
    pairs = {arm["name"]: arm["against"] for arm in service.get("/experiment")["arms"]}
    assert pairs == {"engagement": None, "utility": "engagement", "ours": None, "system2": "ours"}


def test_users_whose_outcomes_were_pruned_leave_the_comparison(service):
    service.post(
        "/users", [{"user_id": n, "arm": "a", "assigned_at": START + n * DAY} for n in range(5)]
    )
    service.post("/events", event(0, "x", 9 * DAY))
    assert sum(prune(service.database, (START + 2 * DAY) * times.SECOND)) == 0
    assert service.get("/experiment")["arms"][0]["users"] == 3
    assert service.get("/users/0")["arm"] == "a"
