import csv
import time

import numpy as np
import pytest

from app import times
from app.data.clock import Clock
from app.data.habits import HALF_LIVES, Habits
from app.data.splits import before
from app.models.forecast.model import Forecaster
from tests.samples import DAY, event, visits_of


def leaving_users(rng, dates_only):
    """Each comes at a steady rate of their own, until the day that they leave."""
    joined, rates = rng.uniform(0, 200, 6_000), rng.gamma(1, 0.3, 6_000)
    stays = np.minimum(rng.exponential(40, 6_000), 240 - joined)
    users = np.repeat(np.arange(6_000), 1 + rng.poisson(rates * stays))
    days = joined[users] + stays[users] * rng.random(len(users))
    if dates_only:
        users, days = np.unique(np.array([users, days.astype(int)]), axis=1)
    return visits_of(users, (days * times.DAY).astype(np.int64), np.zeros(len(users), int))


@pytest.mark.parametrize("dates_only", [False, True])
def test_forecasts_are_calibrated_where_people_leave(dates_only):
    visits, moment = leaving_users(np.random.default_rng(0), dates_only), 190 * times.DAY
    earlier = before(visits, moment + 1)
    forecaster = Forecaster.from_bytes(Forecaster.of(earlier, moment, 0).to_bytes())
    outlook = forecaster.outlook(earlier, moment)

    def visits_within(days):
        whole = before(visits, moment + days * times.DAY + 1)
        counts = np.diff(whole.offsets)[np.searchsorted(whole.user_keys, earlier.user_keys)]
        return counts - np.diff(earlier.offsets)

    assert outlook.visits.sum() == pytest.approx(visits_within(7).sum(), rel=0.1)
    for days, chances in ((7, outlook.chance_7_days), (28, outlook.chance_28_days)):
        came = visits_within(days) > 0
        gaps = [
            chances[one].mean() - came[one].mean() for one in np.array_split(chances.argsort(), 10)
        ]
        assert np.abs(gaps).mean() < 0.02
    assert forecaster.outlook(earlier, moment + 3_000 * times.DAY).chance_7_days.max() < 0.02


def test_habits_fade_as_a_slow_loop_says():
    days = np.array([1.2, 1.7, 5.5, 9.0])
    visits = visits_of(np.zeros(4, int), (days * times.DAY).astype(np.int64), np.zeros(4, int))
    habits = Habits.of(visits, 8 * times.DAY, Clock())
    for place, life in enumerate(HALF_LIVES):
        faded = [0.5 ** ((8 - day) / life) for day in days[:3]]
        assert (habits.visits[0, place], habits.active_days[0, place]) == pytest.approx(
            (sum(faded), faded[0] + faded[2])
        )
    assert (habits.ages[0], habits.silences[0]) == pytest.approx((6.8, 2.5))


@pytest.fixture
def site(service):
    comings = {
        **{f"steady{n}": range(n, 120, 2) for n in range(8)},
        **{
            "left": range(90),
            "left-weekly": range(0, 70, 7),
            "thinned": [*range(80), 95, 110, 118],
        },
        **{"once": [3], "twice": [3, 4], "monthly": range(5, 100, 30)},
    }
    rows = [
        event(user, f"i{(day + len(user)) % 150}", day * DAY + len(user) * 999)
        for user, days in comings.items()
        for day in days
    ]
    service.post("/events", rows)
    service.work()
    return service


def listed(site, **query):
    return [user["user_id"] for user in site.get("/users", **query)["users"]]


def test_a_forecast_counts_from_the_present_with_no_new_fit(site):
    before = site.get("/users/steady0")["model"]
    site.post("/events", [event("steady1", "i1", day * DAY) for day in range(120, 160)])
    after = site.get("/users/steady0")["model"]
    assert (after["fitted_at"], after["forecast_from"][:10]) == (before["fitted_at"], "2026-06-09")
    assert after["expected_visits_next_7_days"] < before["expected_visits_next_7_days"] / 2
    assert after["return_chance_7_days"] < after["return_chance_28_days"]
    site.post(
        "/events", {"user_id": "steady1", "item_id": "i1", "timestamp": time.time() - 3 * DAY}
    )
    assert times.parse(site.get("/users/left")["model"]["forecast_from"]) > times.now() - times.HOUR


def test_the_drifting_are_those_below_their_own_habit(site):
    assert listed(site, order="drifting") == ["left", "thinned", "left-weekly"]
    assert listed(site, order="drifting", search="LEFT", offset=1) == ["left-weekly"]
    assert listed(site, order="active", n=2) == ["left", "thinned"]
    assert listed(site, search="ce") == ["twice", "once"]
    site.post("/events", event("left", "i1", 119.5 * DAY, event_type="impression"))
    site.post("/events", event("thinned", "i1", 119.5 * DAY))
    site.client.delete("/users/left-weekly")
    assert (listed(site, order="drifting"), site.get("/users", order="drifting")["total"]) == (
        ["left"],
        1,
    )


def test_lists_are_exported_for_the_drifting_or_for_a_file_of_users(site, shell, tmp_path):
    def exported(*options):
        shell.run("export", "recommendations", tmp_path / "out.csv", *options)
        rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
        return [(row["user_id"], row["item_id"]) for row in rows]

    site.put("/scenarios/mail", {"n": 2})
    seen = {item for one in site.get("/sessions/left")["sessions"] for item in one["items"]}
    rows = exported("--drifting", 2, "--scenario", "mail")
    assert [user for user, _ in rows] == ["left", "left", "thinned", "thinned"]
    assert not seen & {item for _, item in rows[:2]}
    for content in ("once\nnew\n", "name,User ID\nx,once\ny,new\n"):
        (tmp_path / "users.txt").write_text(content)
        assert [
            user for user, _ in exported("--users", tmp_path / "users.txt", "--n", 1, "--no-record")
        ] == ["once", "new"]
    [row] = site.get("/report/lists")["rows"]
    assert (row["scenario"], row["exported"], row["lists"]) == ("mail", True, 2)
