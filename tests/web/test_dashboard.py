"""The dashboard's pages, read as text."""

import html
import re
import time

import numpy as np
import pytest

from app import times
from app.analysis.activity import Activity
from app.analysis.figures import Figures
from app.analysis.intervals import Estimate
from app.web.dashboard import overview
from tests.samples import DAY, START, arrival, event, shop, visits_of
from tests.sites import fan, open_site

ODD = r"\bnats\b|on taste|utility_rate|\b1 (item|user|visit)s|-0\.00\b|1970|None\b(?! is)"


def text_of(reply):
    assert reply.headers["content-type"].startswith("text/html")
    body = reply.text.partition("<main>")[2]
    return " ".join(html.unescape(re.sub("<[^>]+>", "", body)).split())


def listed(reply):
    """The ids of the first list on a page."""
    first = reply.text.partition("<ol>")[2].partition("</ol>")[0]
    return re.findall(r'<li><a href="/dashboard/item\?id=([^"]+)"', first)


def crawl(client):
    """Every page that can be reached by links."""
    pages, waiting = {}, ["/"]
    while waiting:
        if (path := waiting.pop()) not in pages:
            pages[path] = reply = client.get(path)
            links = re.findall(r'<a href="([^"#]+)', reply.text)
            waiting += map(html.unescape, links)
    return pages


def test_every_link_leads_to_a_page_in_plain_words_at_every_stage(service):
    def fill():
        shop(service, n_items=4)
        service.post("/arrivals", arrival("only came", []))
        service.post("/events", event("a&b/c?#", "x&y/z"))
        service.put("/scenarios/a&b", {"n": 1, "boosts": [{"filter": "age_days < 1", "factor": 2}]})
        service.post(
            "/experiments", {"name": "e&f", "arms": {"a": {}, "b": {"objective": "utility_rate"}}}
        )

    for step in (lambda: None, fill, service.work):
        step()
        pages = crawl(service.client)
        for path, reply in pages.items():
            assert reply.status_code == 200, path
            assert not re.search(ODD, text_of(reply)), path
    assert len(pages) > 20
    assert service.get("/report/lists")["rows"] == []


def test_the_overview_leads_with_what_is_wrong_and_counts_opens(service):
    open_site(service, fans=60)
    assert text_of(service.client.get("/")).startswith("1 thing needs attention No worker")
    first, *_ = service.ids(f"/recommend/{fan('jazz')}")
    service.ids(f"/recommend/{fan('wine')}")
    service.post("/events", {"user_id": fan("jazz"), "item_id": first})
    service.service.recorder.try_flush()
    page = text_of(service.client.get("/"))
    assert "They do better than a trending list" in page
    assert "from 50% of 2 lists" in page


def test_a_users_page_has_their_real_list_and_then_their_dated_history(service):
    open_site(service)
    user = fan("jazz")
    service.post("/experiments", {"name": "x", "arms": {"a": {"n": 3}, "b": {"n": 4}}})
    service.post("/users", {"user_id": user, "filter": "NOT 'wine' IN categories"})
    service.post("/events", [event(user, f"old-{n}", n * DAY, rating=n) for n in range(30)])
    service.post("/arrivals", [arrival(user, [f"old-{n}"], n * DAY + 60) for n in range(30)])
    reply = service.client.get("/dashboard/user", params={"id": f" {user}\t", "utm_source": "x"})
    served = service.get(f"/recommend/{user}")
    assert listed(reply) == [item["item_id"] for item in served["items"]]
    assert f"Experiment arm{served['arm']} Filter on this userNOT 'wine' IN" in text_of(reply)
    assert (
        len(re.findall("opened|opens were|Near the top", text_of(reply).partition("History")[0]))
        >= 3
    )

    pages = (
        service.client.get("/dashboard/user", params={"id": user, "page": n}) for n in (1, 2, 3)
    )
    history = " ".join(text_of(page).partition("History")[2] for page in pages)
    assert re.findall(r"old-(\d+)", history) == [str(n // 2) for n in range(59, -1, -1)]
    assert "3 Jan 2026, 00:00 UTC rated 2 old-2" in history


def test_a_users_page_follows_their_last_scenario_and_shows_what_was_served(service):
    shop(service)
    service.work()
    service.put("/scenarios/home", {"n": 2, "category": "odd"})
    served = service.ids("/recommend/ada", scenario="home")
    service.service.recorder.try_flush()
    page = service.client.get("/dashboard/user?id=ada")
    assert listed(page) == served
    assert "<svg" not in page.text  # this log cannot tell impulse from utility
    assert len(listed(service.client.get("/dashboard/user?id=ada&scenario="))) == 10
    service.put("/scenarios/home", {"n": 2, "category": "even"})
    record = service.client.get(html.unescape(re.search('href="([^"]+)#served', page.text)[1]))
    assert re.findall(r">(i\d\d)<", record.text.partition("Last served")[2])[:2] == served


def test_search_finds_titles_as_people_type_them(service):
    titles = {
        "amelie": "Amélie (2001)",
        " Gravity": "Gravity",
        "star wars empire": "Star Wars: Episode V - The Empire Strikes Back",
        "война и мир": "ВОЙНА И МИР",
        "ocean\u2019s": "Ocean's Eleven",
        "schindler's": "Schindler\u2019s List",
        "strasse lodz": "Straße nach Łódź",
        "千尋": "千と千尋の神隠し",
        "spiderman": "Spider-Man",
        "100%": "100% Wolf",
    }
    service.post("/items", [{"item_id": n, "title": t} for n, t in enumerate(titles.values())])

    def found(search):
        return [row["title"] for row in service.get("/report/items", search=search)["rows"]]

    assert {search: found(search) for search in titles} == {s: [t] for s, t in titles.items()}
    service.post(
        "/items", [{"item_id": 1, "title": "Levity"}, {"item_id": 99, "title": "Gravity 2"}]
    )
    assert found("gravity") == ["Gravity 2"]
    assert "Amélie" in text_of(service.client.get("/dashboard/catalogue?search=amelie%09"))


def test_items_say_whether_they_can_be_served(service):
    shop(service)
    changes = {
        "hidden": {"available": False},
        "expired": {"expires_at": START},
        "unpublished": {"published_at": time.time() + DAY},
        "listed": {},
    }
    service.post("/items", [{"item_id": name, **change} for name, change in changes.items()])
    service.post("/events", [event("ada", "unposted", n) for n in range(3)])
    service.work()
    rows = service.get("/report/items")["rows"]
    standings = {row["item_id"]: row["standing"] for row in rows if row["item_id"][0] != "i"}
    assert standings == {name: name for name in [*changes, "unposted"]}
    assert [row["opened"] for row in rows] == sorted((row["opened"] for row in rows), reverse=True)
    assert "<select" not in service.client.get("/dashboard/catalogue").text
    page = text_of(service.client.get("/dashboard/item?id=unposted"))
    assert "Only events name it" in page
    assert "People1 Opens3" in page
    assert listed(service.client.get("/dashboard/item?id=i01")) == service.ids("/similar/i01")
    assert service.get("/report/items", category="ODD")["matches"] == 10


def test_activity_adds_up_over_shards():
    rng = np.random.default_rng(0)
    users, items, moments = (rng.integers(n, size=300) for n in (20, 15, 40 * times.DAY))
    halves = (visits_of(users[own], moments[own], items[own]) for own in (users < 9, users >= 9))
    one, other = (Activity.of(visits, 40 * times.DAY) for visits in halves)
    whole = one + other
    for item, counts, last in zip(whole.items, whole.counts, whole.last_opened_at, strict=True):
        its = moments[items == item]
        recent = [(its > days * times.DAY).sum() for days in (33, 12)]
        assert [*counts, last] == [len({*users[items == item]}), len(its), *recent, its.max()]


@pytest.mark.parametrize(
    ("visits", "shown"),
    [
        ([500] * 200 + [0] * 4_000 + [1], range(110, 200)),
        ([500] * 200 + [0] * 4_000 + [150] * 3, range(4_200, 4_203)),
        ([1] + [0] * 4_000 + [5] * 10 + [0], range(4_001, 4_012)),
        ([], range(0)),
    ],
)
def test_the_traffic_chart_shows_the_days_that_have_traffic(visits, shown):
    traffic = np.array([visits, visits], int).T
    assert Figures(0, traffic, np.zeros((0, 2))).days_to_show() == shown


def test_an_old_log_gets_no_forecast_of_tomorrow(service):
    shop(service)
    service.work()
    page = text_of(service.client.get("/"))
    assert "Traffic up to 9 Feb 2026" in page
    assert "next day" not in page


def test_a_zero_has_no_minus():
    assert f"{Estimate(-1e-4, -1e-3, 0):+.2f}" == "+0.00 (+0.00 to +0.00)"


def test_a_scenario_is_previewed_before_it_is_saved(service):
    shop(service)
    service.work()
    stored = {"n": 3, "seed": 7, "max_per": "categories:5"}
    service.put("/scenarios/row", stored)
    form = {"name": "row", "is_draft": 1, "user": "ada", "n": "3", "max_per": "categories:5"}
    form |= {"category": "odd\r\n\r\n", "boost_filter": "item_id = 'i19'", "boost_factor": "1e6"}
    draft = listed(service.client.get("/dashboard/scenario", params=form))
    assert (draft[0], len(draft), service.get("/scenarios/row")) == ("i19", 3, stored)

    for change, message in (
        ({"filter": "yeer > 1"}, "Only items that pass: "),
        ({"n": "ten"}, "Length: Must be a whole number"),
        ({"exclude_category": "odd, even"}, "put each on its own line"),
        ({"exclude": "A title"}, "No item has the id"),
        ({"boost_factor": "NaN"}, "Factor: "),
    ):
        refused = service.client.post("/dashboard/scenario?name=row", data=form | change)
        assert (refused.status_code, service.get("/scenarios/row")) == (422, stored)
        assert message in text_of(refused)
        assert ">odd</textarea>" in refused.text

    assert "Saved" in text_of(service.client.post("/dashboard/scenario?name=row", data=form))
    assert service.ids("/recommend/ada", scenario="row") == draft
    assert service.get("/scenarios/row")["seed"] == 7
    service.client.post("/dashboard/scenario/delete?name=row")
    assert service.get("/scenarios")["scenarios"] == {}


def test_an_experiment_is_started_and_ended_by_forms(service):
    form = {"name": "x", "arm_1": "a", "arm_2": "b", "objective_2": "trending", "share_2": "3"}
    for change in ({"arm_2": "a"}, {"arm_2": ""}, {"share_1": "half"}, {"scenario": "typo"}):
        assert service.client.post("/dashboard/experiments", data=form | change).status_code == 422
    assert "Too early" in text_of(service.client.post("/dashboard/experiments", data=form))
    assert service.get("/experiment")["shares"] == {"a": 0.25, "b": 0.75}
    second = service.client.post("/dashboard/experiments", data=form | {"name": "y"})
    assert (second.status_code, "end it first" in text_of(second)) == (409, True)
    assert "Ended" in text_of(service.client.post("/dashboard/experiment/end?name=x"))


def test_a_person_gets_a_page_and_a_program_gets_json(sqlite_service, monkeypatch):
    client, browser = sqlite_service.client, {"accept": "text/html,*/*"}
    for path, status in {
        "/dashboard/nope": 404,
        "/dashbord": 404,
        "/dashboard/user?id=%00x": 404,
        "/dashboard/item?id=x": 404,
        "/dashboard/users?page=x": 422,
        "/dashboard/scenario": 422,
    }.items():
        reply = client.get(path, headers=browser)
        assert (reply.status_code, bool(text_of(reply))) == (status, True)
    assert client.get("/dashbord").json() == {"detail": "Not Found"}
    assert client.get("/users/x", headers=browser).json() == {"detail": "unknown user"}

    monkeypatch.setattr(overview, "status_reply", None)
    monkeypatch.setattr(client._transport, "raise_server_exceptions", False)
    assert "log has the details" in text_of(client.get("/"))


def sign_in(client, key, **more):
    reply = client.post("/dashboard/sign-in", data={"key": key, **more})
    return reply, re.search('name="token" value="([^"]+)"', reply.text)[1]


def test_nothing_opens_or_changes_without_a_session_and_its_token(start_service):
    client = start_service(api_key="old,new").client
    pages = [
        "users",
        "user",
        "catalogue",
        "item",
        "scenarios",
        "scenario",
        "experiments",
        "experiment",
    ]
    forms = ["scenario", "scenario/delete", "experiments", "experiment/end", "sign-out"]
    assert {client.get(f"/dashboard/{page}?name=x").status_code for page in pages} == {401}
    assert {client.post(f"/dashboard/{form}?name=x").status_code for form in forms} == {401}

    _, token = sign_in(client, "old")
    forged = (client.post(f"/dashboard/{form}?name=x", data={"token": "0" * 64}) for form in forms)
    assert {reply.status_code for reply in forged} == {403}
    assert client.post("/dashboard/scenario?name=x", data={"token": token}).status_code == 200
    assert client.get("/scenarios").status_code == 401  # the session opens pages only

    copied = {"cookie": "; ".join(f"{name}={value}" for name, value in client.cookies.items())}
    assert start_service(api_key="old").client.get("/", headers=copied).status_code == 200
    assert start_service(api_key="new").client.get("/", headers=copied).status_code == 401
    client.post("/dashboard/sign-out", data={"token": token})
    assert client.get("/", headers=copied).status_code == 401


def test_a_session_ends_after_twelve_hours(start_service, monkeypatch):
    client = start_service(api_key="k").client
    sign_in(client, "k")
    later = times.now() + 12 * times.HOUR
    monkeypatch.setattr(times, "now", lambda: later)
    assert client.get("/").status_code == 401


@pytest.mark.parametrize("address", ["//example.org", "/\\example.org", "https://example.org/"])
def test_signing_in_leads_only_to_our_own_pages(start_service, address):
    reply, _ = sign_in(start_service(api_key="k").client, "k", next=address)
    assert reply.history[0].headers["location"] == "/"


def test_without_a_key_another_site_cannot_post_a_form(service):
    for origin in ("https://example.org", "null", "http://127.0.0.1:9999"):
        reply = service.client.post("/dashboard/scenario?name=x", headers={"origin": origin})
        assert reply.status_code == 403
    assert service.get("/scenarios")["scenarios"] == {}
