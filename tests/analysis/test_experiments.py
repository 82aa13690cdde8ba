import time
from collections import Counter
from unittest.mock import ANY

import numpy as np
import pytest
from scipy.stats import binomtest

from app import times
from app.analysis.experiments import Outcomes, Trial
from app.analysis.intervals import share
from app.analysis.sequences import Mean
from app.analysis.verdict import verdict_of
from app.recommend.arms import MEASURES, Experiment
from app.results import experiments, keeping
from app.store.erasure import prune
from tests.samples import DAY, START, event, shop


def test_the_share_interval_is_wilsons():
    ours, theirs = share(3, 40), binomtest(3, 40).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize("text", ["utility", "utility,utility", "utility,clicks", "=next,utility"])
def test_a_bad_experiment_is_refused(text):
    with pytest.raises(ValueError, match="two or more different arms"):
        Experiment.parse(text)


def daily_looks(rng, n_users, gain=0):
    """Users with habits of their own, whose rates before the trial are known with noise."""
    rates, arm_of = rng.beta(1, 3, n_users), np.arange(n_users) % 2
    known = rng.binomial(20, rates)[:, None] / 20
    active = (rng.random((40, n_users)) < rates * (1 + gain * arm_of)).cumsum(axis=0)
    for day, counts in enumerate(active.astype(float), 1):
        followed = np.full(n_users, float(day))
        yield Trial(
            ["a", "b"], arm_of, Outcomes(followed, followed, counts, counts, followed, known)
        )


def test_identical_arms_seldom_have_a_leader_however_often_one_looks():
    rng, by_sequence, by_plain_interval = np.random.default_rng(0), 0, 0
    for _ in range(150):
        looks = list(daily_looks(rng, 400))
        by_sequence += any(verdict_of(look, "active_days").leader for look in looks)
        gaps = (b.minus(a) for a, b in (look.means("active_days") for look in looks))
        by_plain_interval += any(gap.value**2 > 1.96**2 * gap.variance for gap in gaps)
    assert by_sequence <= 7 < 20 < by_plain_interval


def test_a_real_gain_is_found_and_the_past_narrows_its_interval():
    first, *_, last = daily_looks(np.random.default_rng(0), 4_000, gain=0.1)
    assert "It would take about" in verdict_of(first, "active_days").message
    assert verdict_of(last, "active_days").leader == "b"
    gap = last.arms()[1].differences["active_days"]
    assert gap.low < 0.025 < gap.high
    plain, narrowed = (last.means("active_days", flag)[0].variance for flag in (False, True))
    assert plain / narrowed > 2


def test_the_variance_of_a_mean_agrees_with_a_bootstrap():
    rng = np.random.default_rng(0)
    amounts = rng.integers(1, 30, 500).astype(float)
    totals = rng.poisson(amounts * rng.gamma(1, 0.3, 500)).astype(float)
    drawn = rng.integers(500, size=(4_000, 500))
    resampled = totals[drawn].sum(axis=1) / amounts[drawn].sum(axis=1)
    assert Mean.of(totals, amounts, 1).variance == pytest.approx(resampled.var(), rel=0.08)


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


def test_those_who_never_came_back_count(service, monkeypatch):
    monkeypatch.setattr(experiments, "SHARD_ROWS", 60)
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
        [2 / 400, 2 / 400, 0.1, 0.2], rel=1e-3
    )
    assert b["differences"]["back_within_7_days"]["value"] == pytest.approx(0.8)
    assert service.get("/experiment")["verdict"]["message"].startswith("Too early")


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


PLAN = {
    "name": "short/long",
    "arms": {"usual": {}, "odd": {"n": 3, "category": "odd", "objective": "newest"}},
    "shares": {"usual": 1, "odd": 3},
}


def test_an_experiment_starts_and_ends_with_no_restart_and_keeps_its_result(
    start_service, shell, tmp_path
):
    service, other = start_service(), start_service()
    shop(service)
    assert service.post("/experiments", PLAN) == service.post("/experiments", PLAN) | {"until": ANY}
    assert service.client.post("/experiments", json=PLAN | {"name": "second"}).status_code == 409
    assert other.get("/recommend/preview", record=False)["arm"] in PLAN["arms"]
    replies = [other.get(f"/recommend/{user}", exclude="i01") for user in range(80)]
    shapes = Counter((r["arm"], r["objective"], len(r["items"])) for r in replies)
    assert (set(shapes), 50 < shapes["odd", "newest", 3] < 70) == (
        {("usual", "balanced", 10), ("odd", "newest", 3)},
        True,
    )
    assert not any(item["item_id"] == "i01" for reply in replies for item in reply["items"])

    ended = service.post("/experiments/short/long/end", None)
    assert [(arm["name"], arm["against"]) for arm in ended["arms"]] == [
        ("usual", None),
        ("odd", "usual"),
    ]
    assert sum(arm["users"] for arm in ended["arms"]) == 80
    assert (other.get("/recommend/0")["arm"], other.get("/experiment")["arms"]) == (None, [])
    service.post("/experiments", PLAN | {"name": "second"})
    service.post("/events", [{"user_id": user, "item_id": "i02"} for user in range(80)])
    other.get("/recommend/0")
    assert (
        service.get("/experiments/short/long")
        == service.get("/experiments")["experiments"][1]
        == ended
    )
    assert service.client.post("/experiments", json=PLAN).status_code == 409

    moved = {"database_url": f"sqlite:///{tmp_path}/new.db"}
    shell.run("export", "experiments", tmp_path / "out.csv")
    shell.run("import", "experiments", tmp_path / "out.csv", **moved)
    assert shell.stored("experiments", **moved) == shell.stored("experiments")


def test_a_changed_setting_keeps_the_old_result_and_an_ended_one_stays_ended(start_service):
    start_service(experiment="next,utility").get("/recommend/ada")
    service = start_service(experiment="next,newest")
    service.get("/recommend/ada")
    service.post("/experiments/next,newest/end", None)
    assert start_service(experiment="next,newest").get("/recommend/ada")["arm"] is None
    start_service(experiment="next,utility")
    found = [
        (e["name"], sum(a["users"] for a in e["arms"]))
        for e in service.get("/experiments")["experiments"]
    ]
    assert found == [("next,utility #2", 0), ("next,newest", 1), ("next,utility", 1)]


def test_an_experiment_on_one_scenario_leaves_other_lists_alone(service):
    shop(service)
    service.put("/scenarios/home", {"objective": "trending", "category": "odd"})
    arms = {"a": {"objective": "newest"}, "b": {"objective": "next", "category": "even"}}
    service.post("/experiments", {"name": "e", "scenario": "home", "arms": arms})
    assert service.get("/recommend/ada")["arm"] is None
    replies = [service.get(f"/recommend/{user}", scenario="home") for user in range(20)]
    assert {(r["arm"], r["objective"], len(r["items"])) for r in replies} == {
        ("a", "newest", 10),
        ("b", "next", 0),
    }
    assert service.client.delete("/scenarios/home").status_code == 409


def test_a_few_early_returns_name_no_leader_and_lopsided_or_alike_arms_are_flagged(
    start_service, shell
):
    service = start_service(experiment="utility,engagement")
    shop(service)
    service.work()
    assigned_at = time.time() - 3_600
    rows = (
        f'{n},{"utility" if n % 4 else "engagement"},{assigned_at},"utility,engagement"\n'
        for n in range(200)
    )
    shell.load("users", "user_id,arm,assigned_at,experiment\n" + "".join(rows))
    service.post("/events", [{"user_id": n, "item_id": "i01"} for n in range(0, 160, 4)])
    reply = service.get("/experiment")
    uneven, alike = reply["warnings"]
    assert (reply["verdict"]["leader"], "do not fit" in uneven, "identical lists" in alike) == (
        None,
        True,
        True,
    )


def test_a_slow_comparison_is_kept_and_renewed_but_never_vanishes(service, monkeypatch):
    monkeypatch.setattr(keeping, "QUICK_FOR_A_PAGE", -1)
    monkeypatch.setattr(keeping, "TOO_SLOW_FOR_A_REQUEST", -1)
    monkeypatch.setattr(keeping, "REST_FACTOR", 0)
    for user in ("ada", "bob"):
        service.post("/users", {"user_id": user, "arm": "a"})
        assert service.get("/experiment")["arms"][0]["users"] == 1
    experiments.tend_experiments(service.database)
    assert service.get("/experiment")["arms"][0]["users"] == 2


def test_a_stray_arm_or_another_experiment_does_not_hide_the_verdict_on_callers_arms(service):
    users = [(f"{arm}{n}", arm) for arm in ("ours", "theirs") for n in range(40)] + [("x", "Ours")]
    service.post("/users", [{"user_id": u, "arm": arm, "assigned_at": START} for u, arm in users])
    service.post(
        "/events",
        [event(f"theirs{n}", 1, day * DAY) for n in range(40) for day in range(1, 10 + n % 5)],
    )
    result = service.get("/experiment")
    assert result["verdict"]["leader"] == "theirs"
    assert result["warnings"] == ["The verdict leaves out arms of under 30 users: Ours."]
    assert [arm["users"] for arm in result["arms"]] == [40, 40, 1]
    service.post("/experiments", {"name": "v", "arms": {"a": {}, "b": {"n": 3}}})
    assert "that you chose: theirs leads" in service.get("/experiment")["verdict"]["message"]


@pytest.mark.parametrize(("arm", "fault"), [({}, "identical"), ({"category": "typo"}, "empty")])
def test_a_faulty_arm_is_named_also_after_the_end(service, arm, fault):
    shop(service)
    [warning] = service.post("/experiments", {"name": "x", "arms": {"a": {}, "b": arm}})["warnings"]
    assert f"{fault} lists" in warning
    assert service.post("/experiments/x/end", None)["warnings"] == [warning]


def test_with_no_leader_the_others_are_still_set_against_the_first():
    look = next(daily_looks(np.random.default_rng(0), 400, gain=-0.1))
    assert look.arms()[1].differences["active_days"].value < 0
    assert "b against a is anywhere" in verdict_of(look, "active_days").message
