"""Served lists: their record, what they earn, and how they give way."""

import json

import pytest

from app import times
from app.results.lists import tend_lists
from tests.cli.test_commands import eventually
from tests.samples import shop

NOON = times.parse("2026-06-01T12:00:00.5Z")


@pytest.fixture
def clock(monkeypatch):
    moment = [NOON]
    monkeypatch.setattr(times, "now", lambda: moment[0])

    def wait(minutes=0, days=0):
        moment[0] += round(minutes * times.MINUTE + days * times.DAY)

    return wait


@pytest.fixture
def site(service, clock):
    shop(service)
    service.work()
    for name in "ab":
        service.put(f"/scenarios/{name}", {})
    return service


def served(site, path="/recommend/ada", **query):
    reply = site.client.get(path, params=query).json()
    return reply["list_id"], [item["item_id"] for item in reply["items"]]


def opens(site, item, user="ada", **more):
    site.post("/events", {"user_id": user, "item_id": item, **more})


def report(site):
    return {row["scenario"]: row for row in site.get("/report/lists")["rows"]}


def test_an_open_goes_to_its_list_or_else_to_the_latest_of_the_visit(site, clock):
    first, items = served(site, scenario="a")
    clock(minutes=1)
    served(site, scenario="b", n=3)
    served(site, scenario="a", record=False)
    site.client.get("/dashboard/user?id=ada")
    clock(minutes=1)
    opens(site, items[0], event_type="view")
    opens(site, items[0], event_type="purchase", list_id="hot_deals")
    opens(site, items[1], event_type="impression")
    opens(site, items[2], list_id=first)
    opens(site, items[3], user="bob")
    clock(minutes=29)  # the visit goes on, though the lists are now older than its gap
    opens(site, items[5])
    opens(site, items[6], event_type="dislike")
    clock(minutes=31)
    opens(site, items[7])
    a, b = report(site).values()
    assert (a["day"], a["lists"], a["opened"], a["opens"]) == ("2026-06-01", 1, 1, 2)
    assert a["open_rate_by_position"] == [0, 0, 1, 0, 0, 1, 0, 0, 0, 0]
    assert (a["outcomes"], b["outcomes"]) == ({"open": 2, "dislike": 1}, {"view": 1, "purchase": 1})
    assert (b["opens"], a["catalogue_share"], a["back_within_7_days"]) == (1, 0.5, None)


def test_every_route_is_recorded_and_a_merge_carries_lists_along(site, clock):
    of_nobody, items = served(site, "/similar/i01", scenario="a")
    ranked = site.post("/rank", {"user_id": "c1", "items": ["new", "i19"], "scenario": "b"})
    rows = site.post("/pages", {"user_id": "cy", "rows": [{}, {"similar_to": "i01"}]})["rows"]
    assert len({ranked["list_id"], *(row["list_id"] for row in rows)}) == 3
    site.post("/merges", {"user_id": "c1", "into": "ada"})
    clock(minutes=1)
    opens(site, items[0], user="anyone", list_id=of_nobody)
    site.post("/arrivals", {"user_id": "ada", "items": ["i19"]})
    found = {name: (row["lists"], row["opened"]) for name, row in report(site).items()}
    assert found == {None: (2, 0), "a": (1, 1), "b": (1, 1)}


def test_single_lists_go_after_30_days_and_their_days_stay(site, clock, shell, tmp_path):
    for user in ("ada", "bob"):
        _, items = served(site, f"/recommend/{user}")
    opens(site, items[0], user="bob")
    clock(days=3)
    opens(site, "i01")
    clock(days=25)
    site.service.recorder.flush()
    tend_lists(site.database)
    before = report(site)
    assert (before[None]["opened"], before[None]["back_within_7_days"]) == (1, 0.5)
    kept = shell.stored("lists")
    shell.run("export", "lists", tmp_path / "lists.csv")

    clock(days=2)
    tend_lists(site.database)
    assert (len(kept), site.sql("SELECT count(*) FROM lists"), report(site)) == (2, 0, before)
    shell.run("import", "lists", tmp_path / "lists.csv")
    assert (shell.stored("lists"), report(site)) == (kept, before)


def test_lists_are_exported_and_erased_with_their_user_even_from_a_buffer(
    site, start_service, shell, clock
):
    list_id, _ = served(site, "/recommend/stranger", recent="i19", exclude_seen=True)
    held = shell.run("export", "--user", "stranger")
    assert [row["list_id"] for row in json.loads(held)["lists"]] == [list_id]
    assert "i19" not in json.dumps(json.loads(held)["lists"])

    served(site, "/recommend/stranger")
    clock(minutes=0.001)
    assert start_service().client.delete("/users/stranger").json()["deleted"]
    served(site, "/recommend/bob")
    eventually(lambda: site.sql("SELECT count(*) FROM lists") > 0)
    assert site.sql("SELECT max(user_id) FROM lists") == "bob"


def test_unopened_items_of_earlier_days_give_way_but_not_within_a_visit(site, clock):
    def page(offset=0, n=4, **query):
        items = site.ids("/recommend/ada", exclude_seen=True, n=n, offset=offset, **query)
        site.service.recorder.flush()
        return items

    first = page()
    clock(minutes=11 * 60 + 50)
    assert page() == first
    for _ in range(2):  # past midnight, in the same visit
        clock(minutes=20)
        assert page(n=10, record=False) == page() + page(4, 6, record=False)
        assert page() == first
    shown, by_next = set(first), page(objective="next", record=False)
    for _ in range(4):
        clock(days=1)
        shown |= set(page())
    assert len(shown) > 4
    assert page(objective="next") == by_next


@pytest.mark.parametrize("tires", [False, True])
def test_how_fast_users_tire_is_learned_from_what_they_open(site, clock, tires):
    for day in range(6):
        shown = {user: site.ids(f"/recommend/{user}", n=20) for user in range(25)}
        clock(minutes=1)
        # Those who tire open only on the first day. The others open more and more.
        opened = 8 * (day == 0) if tires else day
        rows = [
            {"user_id": u, "item_id": items[(3 * day + u + n) % 20]}
            for u, items in shown.items()
            for n in range(opened)
        ]
        site.post("/events", rows)
        clock(days=1)
    site.service.recorder.flush()
    tend_lists(site.database)
    assert site.snapshot().fatigue > 1 if tires else site.snapshot().fatigue < 0.05
