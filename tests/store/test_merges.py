"""Merging users, and withdrawing events."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.worker import shards
from tests.samples import DAY, HOUR, arrival, event, shop


def merge(service, user_id, into):
    return service.post("/merges", {"user_id": user_id, "into": into})["stored"]


def opened(service, user="ada"):
    return sorted(
        item for one in service.get(f"/sessions/{user}")["sessions"] for item in one["items"]
    )


def withdraw(service, user_id="ada", **which):
    return service.client.delete("/events", params={"user_id": user_id, **which}).json()["deleted"]


def test_the_history_and_what_comes_later_are_the_other_ids(service, shell):
    early = [event("c1", "a"), event("c1", "both", HOUR), event("ada", "both", HOUR)]
    service.post("/events", early)
    service.post("/arrivals", arrival("c2", ["b"], DAY))
    assert [merge(service, "c1", "c2"), merge(service, "c2", "ada")] == [1, 1]
    assert [merge(service, *pair) for pair in (("c1", "c2"), ("ada", "c1"), ("ada", "ada"))] == [
        0
    ] * 3
    assert service.post("/events", [*early, event("c1", "c", 2 * DAY)])["stored"] == 1
    assert opened(service) == opened(service, "c1") == ["a", "b", "both", "c"]
    service.work()
    assert service.get("/users/c1") == service.get("/users/ada")
    assert service.get("/recommend/c2") == service.get("/recommend/ada") | {"user_id": "c2"}
    status = service.get("/status")
    assert (status["users"], status["events"], status["pending_users"]) == (1, 4, 0)
    assert len(json.loads(shell.run("export", "--user", "c1"))["merges"]) == 2


def test_one_cookie_does_not_make_one_person_of_two(service):
    merge(service, "c1", "ada")
    reply = service.client.post(
        "/merges", json=[{"user_id": "c2", "into": "bob"}, {"user_id": "c1", "into": "bob"}]
    )
    assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["body", 1, "user_id"])
    assert service.get("/status")["users"] == 1


def test_both_filters_hold_and_otherwise_the_account_wins(service):
    service.post("/items", [{"item_id": n, "attributes": {"n": n}} for n in range(5)])
    service.post(
        "/users",
        {
            "user_id": "c1",
            "filter": "n = 0 OR n > 2",
            "group_id": "g",
            "arm": "x",
            "attributes": {"a": 1, "b": 1},
        },
    )
    service.post(
        "/users", {"user_id": "ada", "filter": "n < 4", "arm": "y", "attributes": {"a": 2}}
    )
    merge(service, "c1", "ada")
    user = service.get("/users/ada")
    assert (user["group_id"], user["arm"], user["attributes"]) == ("g", "y", {"a": 2, "b": 1})
    assert service.ids("/recommend/c1") == ["0", "3"]


@pytest.mark.parametrize("size", [1, 1_200])
def test_a_history_in_memory_follows_merges_and_withdrawals(service, size):
    shop(service)
    service.post("/events", [event("ann", "i01", n) for n in range(size)] + [event("c1", "i15")])

    def unseen():
        return {"i15", "i16"} & set(service.ids("/recommend/ann", exclude_seen=True, n=20))

    assert unseen() == {"i15", "i16"}
    merge(service, "c1", "ann")
    assert unseen() == {"i16"}
    withdraw(service, "ann", item_id="i15")
    service.post("/events", event("ann", "i16"))
    assert unseen() == {"i15"}


@pytest.mark.parametrize("erased", ["c1", "ada"])
def test_erasing_either_id_erases_the_person(service, erased):
    rows = [event("c1", "a"), event("ada", "b"), {"user_id": "c1", "item_id": "c", "event_id": "e"}]
    service.post("/events", rows)
    merge(service, "c1", "ada")
    assert service.client.delete(f"/users/{erased}").json() == {"deleted": True}
    assert service.post("/events", rows)["stored"] == 0
    assert (
        service.sql("SELECT count(*) FROM users") == service.sql("SELECT count(*) FROM merges") == 0
    )
    merge(service, "c1", "bob")
    assert service.post("/events", rows)["stored"] == 0


def test_merges_beside_events_lose_and_strand_nothing(start_service):
    writers, merger = [start_service() for _ in range(2)], start_service()

    def write(number):
        for step in range(40):
            rows = [event(f"c{cookie}", f"{number}/{step}/{cookie}") for cookie in range(8)]
            assert writers[number].post("/events", rows)["stored"] == 8

    with ThreadPoolExecutor() as pool:
        writing = [pool.submit(write, number) for number in range(2)]
        for cookie in range(8):
            merge(merger, f"c{cookie}", f"c{cookie + 1}" if cookie < 7 else "ada")
        for done in writing:
            done.result()
    assert len(set(opened(merger))) == merger.get("/users/ada")["events"] == 640
    assert merger.get("/status")["users"] == 1


def test_a_merge_during_a_refit_is_fitted_after_it(service, monkeypatch):
    shop(service)
    fit_apart = shards.fit_apart

    def merge_first(*arguments):
        merge(service, "bob", "ada")
        return fit_apart(*arguments)

    monkeypatch.setattr(shards, "fit_apart", merge_first)
    service.refit()
    assert service.get("/status")["pending_users"] == 1
    service.work()
    assert service.get("/users/bob")["model"]["visits"] == 60
    assert service.sql("SELECT count(*) FROM fits") == 2


def test_a_withdrawn_event_is_gone_and_no_retry_brings_it_back(service):
    order = [{"user_id": "c1", "item_id": item, "event_id": "order"} for item in "ab"]
    rows = [*order, event("c1", "c"), event("c1", "c", 9, event_type="dislike"), event("c1", "d")]
    visit = arrival("c1", ["c", "e"], DAY, weights=[2, 3])
    service.post("/events", [*rows, event("bob", "c")])
    service.post("/arrivals", visit)
    service.work()
    assert [withdraw(service, "c1", event_id="order") for _ in range(2)] == [True, False]
    assert withdraw(service, "c1", item_id="c")
    assert not withdraw(service, "c1", event_id="late")
    service.work()
    assert service.get("/users/c1")["model"]["visits"] == 2
    assert "c" in service.ids("/recommend/c1", exclude_seen=True)

    merge(service, "c1", "ada")
    retries = [*rows, event("c1", "a", event_id="late"), order[0] | {"user_id": "ada"}]
    assert (
        service.post("/events", retries)["stored"]
        == service.post("/arrivals", visit)["stored"]
        == 0
    )
    assert service.post("/events", event("ada", "c", 2 * DAY))["stored"] == 1
    assert (opened(service), opened(service, "bob")) == (["c", "d", "e"], ["c"])
    for query in ("user_id=ada", "user_id=ada&item_id=c&event_id=e", "item_id=c"):
        assert service.client.delete(f"/events?{query}").status_code == 422


def test_a_filter_keeps_the_values_that_the_merge_replaces(service):
    service.post(
        "/items",
        [{"item_id": n, "attributes": {"min_age": n, "by": f"O'{n % 2}"}} for n in (1, 4, 12)],
    )
    rule = "min_age <= user.age AND by IN user.makers"
    service.post(
        "/users", {"user_id": "kit", "filter": rule, "attributes": {"age": 7, "makers": ["O'0"]}}
    )
    service.post("/users", {"user_id": "ada", "attributes": {"age": 40, "makers": ["O'0", "O'1"]}})
    merge(service, "kit", "ada")
    assert service.ids("/recommend/kit") == ["4"]
