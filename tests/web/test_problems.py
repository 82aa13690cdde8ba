import time

import pytest

from app.store.jobs import record_failure
from app.store.status import report_in
from tests.samples import event, shop


def codes(service):
    found = [problem["code"] for problem in service.get("/status")["problems"]]
    lines = service.client.get("/metrics").text.splitlines()
    raised = [line for line in lines if line.startswith("system2_problems") and line[-1] == "1"]
    assert raised == [f'system2_problems{{code="{code}"}} 1' for code in found]
    return found


def live(users, items):
    return [{"user_id": user, "item_id": item} for user in users for item in items]


def test_a_worker_that_is_missing_behind_or_failing(service):
    service.post("/events", live("xyz", "abc"))
    assert codes(service) == ["no_worker"]
    assert "No worker is running" in service.client.get("/").text
    report_in(service.database)
    assert codes(service) == []

    service.sql("UPDATE jobs SET caught_up_at = caught_up_at - 900000000")
    report_in(service.database)
    assert codes(service) == ["fits_behind"]
    service.work()
    report_in(service.database)
    service.post("/events", live("x", "d"))
    assert codes(service) == []

    with service.database.write() as connection:
        record_failure(connection, "next", 0, "out of memory")
    service.sql("UPDATE jobs SET worker_seen_at = worker_seen_at - 30000000")
    assert codes(service) == ["no_worker", "fits_failing"]


def test_a_log_that_is_old_or_mostly_one_ids(service):
    service.post(
        "/events", [event(f"u{n}", "a", second) for n in range(3) for second in range(600)]
    )
    report_in(service.database)
    assert codes(service) == ["old_events"]
    service.post("/events", [event("guest", "a", second) for second in range(7_000)])
    service.post("/events", {"user_id": "u1", "item_id": "a", "timestamp": time.time()})
    assert codes(service) == ["dominant_user"]
    assert "'guest' holds 80%" in service.get("/status")["problems"][0]["message"]


def test_availability_alone_leaves_the_catalogue_open(service, shell, tmp_path):
    service.post("/events", live("xy", "abc"))
    for change, listed in [
        ({"available": False}, "bc"),
        ({"available": True}, "abc"),
        ({"expires_at": "2999-01-01"}, "abc"),
    ]:
        assert "warnings" not in service.post("/items", {"item_id": "a", **change})
        assert sorted(service.ids("/recommend/x")) == list(listed)
    service.post("/items", {"item_id": "b", "title": "Withheld", "available": False})
    service.post("/items", {"item_id": "b", "available": True})
    shell.run("export", "items", tmp_path / "items.csv")
    shell.run("import", "items", tmp_path / "items.csv")
    assert len(service.ids("/recommend/x")) == 3


def test_a_write_that_closes_the_catalogue_on_most_events_says_so(service):
    service.post("/events", live("xy", "abcd"))
    report_in(service.database)
    [warning] = service.post("/items", {"item_id": "a", "title": "A"})["warnings"]
    assert "75%" in warning
    assert codes(service) == ["unlisted_items"]
    assert "warnings" not in service.post("/items", [{"item_id": "b"}, {"item_id": "c"}])
    assert codes(service) == []


def test_so_does_an_import(service, shell):
    service.post("/events", live("xy", "abcd"))
    assert "Warning: Only posted items" in shell.load("items", "item_id\nA\nB\n")


def test_categories_match_whatever_their_case(service):
    rows = {"a": ["Horror"], "b": ["HORROR", "horror"], "c": ["Стиль"], "d": ["Cafe\u0301"]}
    service.post("/items", [{"item_id": name, "categories": rows[name]} for name in rows])
    assert service.ids("/recommend/x", exclude_category="horror") == ["c", "d"]
    assert service.ids("/recommend/x", category=["стиль", "CAFÉ"]) == ["c", "d"]


@pytest.mark.parametrize("path", ["/recommend/ada", "/similar/i01"])
def test_a_request_that_cannot_mean_what_it_says_is_warned(service, path):
    shop(service)
    service.post("/items", {"item_id": "a,b"})
    assert "warnings" not in service.get(path, category="ODD", exclude=["a,b", "gone"])
    category, exclude = service.get(path, exclude_category="od", exclude="i02,i03")["warnings"]
    assert "Did you mean 'odd'?" in category
    assert "exclude=a&exclude=b" in exclude


def test_an_id_that_looks_like_a_missing_value_is_warned(service):
    [warning] = service.post("/events", event("undefined", "a"))["warnings"]
    assert "'undefined'" in warning
