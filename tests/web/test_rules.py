"""Attributes, filters, scenarios and pages."""

import csv
import re
from typing import get_args

import pytest

from app.recommend.request import Objective
from tests.samples import DAY, event, shop

OLD = {f"i{n:02}" for n in range(5)}


@pytest.fixture
def site(service):
    item_ids = shop(service)
    service.post(
        "/items",
        [
            {
                "item_id": name,
                "title": f"Film {name}",
                "attributes": {"year": 1990 + n, "brand": f"b{n % 4}"},
            }
            for n, name in enumerate(item_ids)
        ],
    )
    return service


def refusal(reply):
    assert reply.status_code == 422, reply.text
    return reply.json()["detail"][0]


@pytest.mark.parametrize(("path", "key"), [("/items", "item_id"), ("/users", "user_id")])
def test_attributes_are_merged_and_null_clears(service, path, key):
    first = {"year": 1999, "price": 0.5, "new": True, "tags": ["a", 7], "by": "O'Neil"}
    service.post(path, [{key: "x", "attributes": first}, {key: "x", "attributes": {"by": None}}])
    service.post(path, [{key: "x", "attributes": {"new": False}}, {key: "x"}])
    expected = {"year": 1999, "price": 0.5, "new": False, "tags": ["a", "7"]}
    assert service.get(f"{path}/x")["attributes"] == expected
    for bad in (
        {"a": {}},
        {"a": [1.5]},
        {"a": "\0"},
        {"": 1},
        {"a": 10**400},
        dict.fromkeys(map(str, range(99)), 1),
    ):
        reply = service.client.post(path, json=[{key: "y"}, {key: "x", "attributes": bad}])
        assert refusal(reply)["loc"][:3] == ["body", 1, "attributes"]
    service.post(path, {key: "x", "attributes": None})
    assert service.get(f"{path}/x")["attributes"] == {}


def test_attributes_alone_describe_items(service):
    rows = [
        {"item_id": n, "attributes": {"by": f"maker {n % 3}", "price": n // 12}} for n in range(24)
    ]
    service.post("/items", rows)
    assert service.ids("/similar/0", n=3) == ["3", "6", "9"]
    service.work()
    assert set(service.ids("/recommend/new", recent="1", exclude_seen=True, n=3)) == {
        "4",
        "7",
        "10",
    }


@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_users_rule_holds_everywhere_at_once(site, shell, tmp_path, is_fitted):
    if is_fitted:
        site.refit()
    site.ids("/recommend/ada")
    site.post(
        "/users", {"user_id": "ada", "attributes": {"until": 1995}, "filter": "year < user.until"}
    )
    for objective in get_args(Objective):
        assert set(site.ids("/recommend/ada", objective=objective)) == OLD
        assert (
            set(site.ids("/recommend/ada", objective=objective, temperature=5, explain=True)) == OLD
        )
    assert set(site.ids("/similar/i19", user_id="ada")) == OLD
    ranked = site.post("/rank", {"user_id": "ada", "items": ["i09", "i01", "unknown"]})
    assert ([item["item_id"] for item in ranked["items"]], ranked["unavailable"]) == (
        ["i01"],
        ["i09", "unknown"],
    )
    rows = site.post("/pages", {"user_id": "ada", "rows": [{"n": 2}, {"similar_to": "i19"}]})[
        "rows"
    ]
    assert sorted(item["item_id"] for row in rows for item in row["items"]) == sorted(OLD)
    assert {
        row["item_id"] for row in shell.stored("recommendations") if row["user_id"] == "ada"
    } == OLD
    lists = site.client.get("/dashboard/user?id=ada").text.partition("</ol>")[0]
    lists = re.sub("<small>.*?</small>", "", lists, flags=re.S)  # reasons name what they opened
    assert [f"Film i{n:02}" in lists for n in range(20)] == [True] * 5 + [False] * 15

    site.post("/items", {"item_id": "i00", "attributes": {"year": None}})
    assert set(site.ids("/recommend/ada")) == OLD - {"i00"}
    shell.run("prune", "--before", "2026-12-01")
    assert set(site.ids("/recommend/ada")) == OLD - {"i00"}
    site.post("/users", {"user_id": "ada", "attributes": None})
    assert site.ids("/recommend/ada") == []


def test_a_filtered_list_is_the_best_of_what_passes(site):
    site.refit()
    for path in ("/recommend/ada", "/similar/i19"):
        whole = site.ids(path, n=20)
        expected = [name for name in whole if name in OLD - {"i00"}][:3]
        assert (
            site.ids(path, filter=["year < 1995", "brand != 'b0' OR year > 1990"], n=3) == expected
        )
    assert set(site.ids("/similar/i01", filter="brand = source.brand")) == {
        "i05",
        "i09",
        "i13",
        "i17",
    }


def test_a_mistake_is_refused_wherever_it_is_written(site):
    bad, client = "yaer > 1", site.client
    boosts = [{"filter": bad, "factor": 2}]
    for reply, place in [
        (client.get("/recommend/ada", params={"filter": bad}), ["query", "filter"]),
        (client.get("/similar/i01", params={"max_per": "yaer:1"}), ["query", "max_per"]),
        (client.post("/users", json={"user_id": "ada", "filter": bad}), ["body", 0, "filter"]),
        (client.put("/scenarios/a", json={"boosts": boosts}), ["body", "boosts", 0, "filter"]),
        (
            client.post("/pages", json={"user_id": "ada", "rows": [{}, {"filter": bad}]}),
            ["body", "rows", 1, "filter"],
        ),
    ]:
        assert refusal(reply)["loc"] == place
        assert "Did you mean 'year'?" in refusal(reply)["msg"]
    assert "'odd'" in site.get("/recommend/ada", filter="NOT ('od' IN categories)")["warnings"][0]


def test_a_scenarios_parameters_give_way_but_its_restrictions_do_not(site, shell, tmp_path):
    rules = {
        "n": 2,
        "objective": "newest",
        "filter": "year < 2000",
        "category": "odd",
        "exclude": ["i01"],
    }
    site.put("/scenarios/home", rules)
    assert site.get("/scenarios/home") == site.get("/scenarios")["scenarios"]["home"] == rules
    reply = site.get("/recommend/ada", scenario="home")
    assert (reply["objective"], len(reply["items"])) == ("newest", 2)
    wider = {
        "scenario": "home",
        "n": 10,
        "filter": "year > 0",
        "category": ["odd", "even"],
        "exclude": "i03",
    }
    assert set(site.ids("/recommend/ada", objective="next", **wider)) == {"i05", "i07", "i09"}
    assert set(site.ids("/similar/i05", **wider)) == {"i07", "i09"}
    ranked = site.post(
        "/rank", {"user_id": "ada", "items": ["i02", "i03", "i05", "i07"], "scenario": "home"}
    )
    assert (len(ranked["items"]), ranked["unavailable"]) == (3, ["i02"])

    site.put("/scenarios/home", {"exclude_seen": True, "n": 20})
    assert len(site.ids("/recommend/ada", scenario="home", exclude_seen=False)) == 10
    shell.run(
        "export", "recommendations", tmp_path / "out.csv", "--scenario", "home", "--user", "ada"
    )
    exported = [
        row["item_id"] for row in csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    ]
    assert exported == site.ids("/recommend/ada", scenario="home")
    assert site.client.delete("/scenarios/home").json() == {"deleted": True}
    assert "no scenario 'home'" in refusal(site.client.get("/recommend/ada?scenario=home"))["msg"]


@pytest.mark.parametrize("objective", get_args(Objective))
def test_a_boost_lifts_or_sinks_and_breaks_no_rule(site, objective):
    site.refit()
    rule = "year < 2000 AND year != 1993"
    plain = site.ids("/recommend/ada", objective=objective, filter=rule)
    for factor, moved, place in ((1e6, plain[-1], 0), (1e-6, plain[0], -1)):
        boosts = [{"filter": f"item_id = '{moved}' OR year = 1993", "factor": factor}]
        site.put("/scenarios/s", {"boosts": boosts, "filter": rule})
        boosted = site.ids("/recommend/ada", objective=objective, scenario="s")
        assert boosted.pop(place) == moved
        assert boosted == [name for name in plain if name != moved]


def test_a_factor_multiplies_the_chance(site):
    site.refit()
    site.put("/scenarios/s", {"boosts": [{"filter": "year = 1990", "factor": 2.718281828}]})
    plain, boosted = (
        {
            item["item_id"]: item["score"]
            for item in site.get("/recommend/ada", n=20, **query)["items"]
        }
        for query in ({}, {"scenario": "s"})
    )
    assert boosted == pytest.approx(plain | {"i00": plain["i00"] + 1})


def test_max_per_and_exclude_type(site):
    site.refit()
    assert len(site.ids("/recommend/ada", max_per=["categories:3", "brand:2"])) == 6
    assert (
        len({int(name[1:]) % 4 for name in site.ids("/recommend/ada", max_per="brand:1", n=4)}) == 4
    )
    site.post(
        "/events",
        [event("ada", "i15", event_type="Purchase"), event("bob", "i16", event_type="purchase")],
    )
    site.post("/events", [event("ada", "i17", DAY + n, event_type="view") for n in range(1_200)])
    listed = site.ids("/recommend/ada", exclude_type="purchase", n=20)
    assert (len(listed), "i15" in listed) == (19, False)


def test_each_row_of_a_page_is_its_list_without_the_earlier_rows(site):
    site.refit()
    rows = [
        {"n": 3},
        {"n": 3, "category": "odd"},
        {"n": 4, "similar_to": "i01"},
        {"objective": "trending"},
    ]
    page, taken = (
        site.post("/pages", {"user_id": "ada", "rows": [*rows, {"similar_to": "gone"}]})["rows"],
        [],
    )
    for row, reply in zip(rows, page, strict=False):
        path = f"/similar/{row.pop('similar_to')}" if "similar_to" in row else "/recommend/ada"
        assert reply["items"] == site.get(path, exclude=taken, **row)["items"]
        taken += [item["item_id"] for item in reply["items"]]
    assert len(set(taken)) == 20
    assert (page[-1]["items"], "'gone'" in page[-1]["warnings"][0]) == ([], True)


@pytest.mark.parametrize("is_fitted", [False, True])
def test_trending_counts_people_and_newest_goes_by_date(service, is_fitted):
    dates = {
        "again": "2020-01-01",
        "now": "2021-01-01",
        "once": "2019-01-01",
        "undated": None,
        "soon": "2999-01-01",
    }
    service.post(
        "/items", [{"item_id": name, "title": name, "published_at": dates[name]} for name in dates]
    )
    rows = [event("fan", "again", 60 * DAY + n, weight=9) for n in range(90)]
    rows += [event(f"u{n}", "now", 59 * DAY) for n in range(3)] + [
        event(f"u{n}", "once") for n in range(30)
    ]
    service.post("/events", [*rows, event("u0", "again", event_type="dislike")])
    if is_fitted:
        service.refit()
    assert service.ids("/recommend/fan", objective="trending") == [
        "now",
        "again",
        "once",
        "undated",
    ]
    assert service.ids("/recommend/u0", objective="newest") == ["now", "once", "undated"]


def test_a_spreadsheets_row_of_sums_is_no_item(shell, service):
    content = "item_id,title,price\ntotal,Total Recall,4\nb,Up,6\nTotal,,10\n"
    with pytest.raises(SystemExit, match=r"line 4.*row of sums"):
        shell.load("items", content, "--attributes", "price")
    shell.load("items", content, "--attributes", "price", "--skip-bad-rows")
    assert service.ids("/recommend/ada") == ["b", "total"]
    shell.load("items", content, "--attributes", "price", "--ids", "keep")
    assert service.get("/items/Total")["attributes"] == {"price": 10}


def test_attributes_from_a_file_take_the_kind_that_their_column_shows(shell, service):
    header = "item_id,Year,zip,tags,new,size,price\n"
    content = f'{header}a,1999,01234,x|y,yes,8,"1,250.5"\nb,N/A,99501,z,no,9,NULL\nc,2001,,,,XL,3\n'
    with pytest.raises(SystemExit, match="size:text"):
        shell.load("items", content, "--attributes", "size")
    said = shell.load("items", content, "--attributes", "year,zip,tags,new,size:text,price")
    assert "year (number), zip (text)" in said
    assert [service.get(f"/items/{name}")["attributes"] for name in "ab"] == [
        {
            "year": 1999,
            "zip": "01234",
            "tags": ["x", "y"],
            "new": True,
            "size": "8",
            "price": 1250.5,
        },
        {"zip": "99501", "tags": ["z"], "new": False, "size": "9"},
    ]
    with pytest.raises(SystemExit, match=r"line 2: filter.*'price'"):
        shell.load(
            "users", "user_id,most,filter\nada,5,prise < user.most\n", "--attributes", "most"
        )
    shell.load("users", "user_id,most,filter\nada,5,price < user.most\n", "--attributes", "most")
    assert service.ids("/recommend/ada") == ["c"]
