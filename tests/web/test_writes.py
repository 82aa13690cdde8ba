import gzip
import json
import random
import time
from urllib.parse import quote

import pytest

from tests.samples import DAY, HOUR, START, arrival, event

JSON = {"content-type": "application/json"}


def sessions(service, user="ada"):
    return [session["items"] for session in service.get(f"/sessions/{user}")["sessions"]]


def test_a_repeated_event_is_stored_once(service):
    row = event("ada", "a")
    assert service.post("/events", [row, row]) == {"stored": 1, "duplicates": 1}
    assert service.post("/events", row) == {"stored": 0, "duplicates": 1}
    assert service.post("/events", row | {"event_type": "buy"})["stored"] == 1
    assert service.get("/status")["events"] == 2


def test_an_event_id_is_the_identity_within_one_user(service):
    rows = [{"user_id": user, "item_id": "a", "event_id": "e1"} for user in ("ada", "bob")]
    assert service.post("/events", rows)["stored"] == 2
    assert service.post("/events", rows)["duplicates"] == 2


def test_the_lines_of_one_order_share_its_id(service):
    rows = [{"user_id": "ada", "item_id": item, "event_id": "order-1"} for item in "abc"]
    assert service.post("/events", rows)["stored"] == 3
    assert service.post("/events", rows)["stored"] == 0


def test_the_last_day_in_milliseconds_is_not_taken_for_microseconds(service):
    service.post("/items", {"item_id": "a", "expires_at": 253_402_300_799_000})
    assert service.get("/items/a")["expires_at"] == "9999-12-31T23:59:59Z"


def test_a_gzipped_body_is_read_within_the_limit(service):
    def post(body, encoding="gzip", path="/events"):
        return service.client.post(
            path, content=body, headers=JSON | {"content-encoding": encoding}
        )

    packed = gzip.compress(json.dumps(event("ada", "a")).encode())
    assert post(packed).json()["stored"] == 1
    large = gzip.compress(b" " * 33 * 2**20 + b"[]", 1)
    assert (post(large).status_code, post(large, path="/items").status_code) == (413, 200)
    assert (post(packed[:-9]).status_code, post(packed, "br").status_code) == (422, 415)


def test_an_arrivals_identity_is_its_set_of_items(service):
    rows = [arrival("ada", items) for items in (["a", "b"], ["b", "a"], ["a"], [])]
    assert service.post("/arrivals", rows) == {"stored": 3, "duplicates": 1}
    user = service.get("/users/ada")
    assert (user["visits"], user["events"], user["model"]) == (3, 3, None)


def test_one_item_three_times_in_a_day_is_three_visits(service):
    service.post("/events", [event("ada", "a", hour * HOUR) for hour in (9, 12, 18)])
    assert service.get("/users/ada")["visits"] == 3


def test_every_spelling_of_an_instant_is_one_instant(service):
    seconds = 1_772_359_200
    spellings = ["2026-03-01T12:00:00+02:00", "2026-03-01T10:00:00Z", "2026-03-01 10:00:00"]
    spellings += ["2026-03-01t10:00:00z", seconds, float(seconds), seconds * 1000, str(seconds)]
    spellings += [seconds * 10**6, seconds * 10**9 + 999, str(seconds * 10**9), seconds * 1e6]
    rows = [{"user_id": "ada", "item_id": "a", "timestamp": one} for one in spellings]
    assert service.post("/events", rows)["stored"] == 1
    assert service.get("/status")["last_event_at"] == "2026-03-01T10:00:00Z"


def test_times_keep_their_microseconds(service):
    service.post("/events", event("ada", "a", 0.000123))
    assert service.get("/status")["last_event_at"] == "2026-01-01T00:00:00.000123Z"


def test_awkward_ids_read_back(service):
    ids = ["用户甲", "a/b c", "50%", "007", "7", "-9222795471790223670", "a/", "/a", "%2F", "a?b#c"]
    ids += [
        "👩\u200d🚀",
        " x ",
        "'; DROP TABLE users; --",
        "a/../b",
        '"\\',
        "NULL",
        "{a,b}",
        "🚀" * 512,
    ]
    assert service.post("/events", [event(one, one) for one in ids])["stored"] == len(ids)
    service.refit()
    for one in ids:
        # The test client decodes a path twice; test_commands.py tries a real server.
        path = quote(one.replace("%", "%25"), safe="")
        assert service.get(f"/users/{path}")["user_id"] == one
        assert service.get(f"/items/{path}")["item_id"] == one
        assert service.get(f"/recommend/{path}")["source"] == "personal"
        assert sessions(service, path) == [[one]]


def test_a_json_integer_id_is_its_digits(service):
    rows = [event(-9222795471790223670, 7), event("-9222795471790223670", "7")]
    assert service.post("/events", rows) == {"stored": 1, "duplicates": 1}


BAD_EVENT_FIELDS = [
    *[("timestamp", v) for v in ("soon", "20240131", True, -5, 1e22, time.time() + 2 * DAY)],
    *[("timestamp", v) for v in ("2026-03-14+02:00", "2026-03-14 21.45")],
    ("timestamp", "0001-01-01T00:00:00+02:00"),
    *[("user_id", v) for v in ("", "..", "a\0", "a\nb", 1.0, True, None, "x" * 513)],
    *[("weight", v) for v in (-1e300, "2", 1e300)],
    *[("rating", v) for v in ("good", True, 1e300)],
    ("duration", -1),
    ("timestamps", 1),
]


def test_a_bad_row_is_named_and_nothing_is_stored(service):
    for field, value in BAD_EVENT_FIELDS:
        rows = [event("ada", "a"), event("bob", "b") | {field: value}]
        reply = service.client.post("/events", json=rows)
        assert reply.status_code == 422, (field, value)
        assert reply.json()["detail"][0]["loc"] == ["body", 1, field]
    status = service.get("/status")
    assert (status["users"], status["items"], status["events"]) == (0, 0, 0)


@pytest.mark.parametrize(("field", "value"), [("weights", [1, 2]), ("ended_at", START - 1)])
def test_an_inconsistent_arrival_undoes_the_batch(service, field, value):
    rows = [arrival("ada", ["a"]), arrival("bob", ["b"], **{field: value})]
    reply = service.client.post("/arrivals", json=rows)
    assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["body", 1, field])
    assert service.get("/status")["users"] == 0


def test_broken_bodies_get_a_4xx(service):
    start = b'{"user_id": "a", "item_id": "b", '
    bodies = [
        start + tail for tail in (b'"weight": NaN}', b'"event_id": "\\ud800"}', b'"\\ud800": 1}')
    ]
    for body in [*bodies, start, b"\xff\xfe\xfd", b"", b"7", b"[" * 100_000]:
        reply = service.client.post("/events", content=body, headers=JSON)
        assert reply.status_code in (400, 422), body[:60]
    form = service.client.post("/events", data={"user_id": "a"})
    assert "Content-Type: application/json" in form.text


def test_a_batch_has_a_limit(service):
    rows = [event(f"u{i}", f"i{i}") for i in range(10_001)]
    assert "at most 10000" in service.client.post("/events", json=rows).text
    assert service.post("/events", rows[1:])["stored"] == 10_000
    crowded = [arrival("ada", [1] * 10_000)] * 51
    assert "500000 items in all" in service.client.post("/arrivals", json=crowded).text
    assert service.post("/events", []) == {"stored": 0, "duplicates": 0}


def test_a_body_has_a_limit(service):
    body = b" " * (33 * 2**20)
    for content in (body, iter([body])):
        reply = service.client.post("/events", content=content, headers=JSON)
        assert (reply.status_code, list(reply.json())) == (413, ["detail"])


def test_a_body_of_countless_small_values_is_refused_unparsed(service):
    for body in (b"[" + b"[]," * 10**6 + b"[]]", b"{" + b'"a":1,' * 10**6 + b'"a":1}'):
        assert "holds too much" in service.client.post("/items", content=body, headers=JSON).text


def test_a_second_delete_finds_nothing(service):
    service.post("/events", event("ada", "a"))
    for path in ("/items/a", "/users/ada"):
        assert [service.client.delete(path).json()["deleted"] for _ in range(2)] == [True, False]


def test_visits_do_not_depend_on_delivery_order(service):
    rows = [
        ("/events", event("", "long", 0, duration=HOUR)),
        ("/events", event("", "soon after", 1.4 * HOUR)),
        ("/events", event("", "tied", 1.4 * HOUR)),
        ("/events", event("", "shown", 3 * HOUR, event_type="impression")),
        ("/arrivals", arrival("", ["posted"], 5 * HOUR, ended_at=START + 7 * HOUR)),
        ("/events", event("", "inside", 6 * HOUR)),
        ("/arrivals", arrival("", ["close"], 5 * HOUR + 1)),
    ]
    for user in ("ada", "bob", "cy"):
        for path, row in random.Random(user).sample(rows, len(rows)):
            service.post(path, row | {"user_id": user})
    expected = [{"long", "soon after", "tied"}, {"posted", "inside"}, {"close"}]
    assert [set(items) for items in sessions(service)] == expected
    assert sessions(service) == sessions(service, "bob") == sessions(service, "cy")


def test_settings_decide_the_gap_and_the_weights(start_service):
    service = start_service(visit_gap_minutes=1, event_weights='{"ping": 0}')
    rows = [event("ada", "a", 0), event("ada", "b", 60), event("ada", "c", 121)]
    rows += [event("ada", "d", 999, event_type=kind) for kind in ("ping", "impression")]
    service.post("/events", [*rows, event("ada", "e", 9999, event_type="ping", weight=2)])
    assert sessions(service) == [["a", "b"], ["c"], ["e"]]


def test_an_upsert_keeps_fields_left_out_and_clears_nulls(service):
    first = {"item_id": "a", "title": "One", "categories": ["x"], "vector": [3e200, 4e200]}
    service.post("/items", [first, {"item_id": "a", "published_at": "1908-07-14"}])
    service.post("/items", {"item_id": "a", "title": None})
    item = service.get("/items/a")
    assert item["vector"] == pytest.approx([0.6, 0.8])
    assert (item["title"], item["categories"]) == (None, ["x"])
    assert item["published_at"] == "1908-07-14T00:00:00Z"

    service.post("/users", [{"user_id": "ada", "group_id": "7b"}, {"user_id": "ada"}])
    assert service.get("/users/ada")["group_id"] == "7b"
    service.post("/users", {"user_id": "ada", "group_id": None})
    assert service.get("/users/ada")["group_id"] is None


def test_supplied_vectors_share_one_dimension(service):
    def post(**vectors):
        rows = [{"item_id": name, "vector": vector} for name, vector in vectors.items()]
        return service.client.post("/items", json=rows)

    assert post(a=[1, 0], b=[1, 0, 0]).json()["detail"][0]["loc"] == ["body", 1, "vector"]
    assert post(a=[0, 0]).status_code == 422
    assert post(a=[1, 0], b=[0, 1]).is_success
    assert "has 3 dimensions, but other items have 2" in post(a=[1, 0, 0]).text
    assert post(a=[1, 0, 0], b=[0, 1, 0]).is_success


def test_erasing_a_user_leaves_nothing_of_them(service):
    service.post("/events", [event("ada", "a"), event("bob", "a")])
    service.post("/arrivals", arrival("ada", ["a"], DAY))
    service.refit()
    assert service.get("/recommend/ada")["source"] == "personal"
    assert service.client.delete("/users/ada").json() == {"deleted": True}
    assert service.client.get("/users/ada").status_code == 404
    assert service.get("/recommend/ada")["source"] == "population"
    with service.database.read() as connection:
        for table, left in (("events", 1), ("arrivals", 0), ("fits", 1), ("users", 1)):
            assert connection.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar() == left


def test_a_repeated_event_id_with_another_time_changes_nothing(service):
    service.post("/events", event("ada", "a", event_id="e"))
    before = service.get("/status")
    assert service.post("/events", event("ada", "a", DAY, event_id="e"))["duplicates"] == 1
    assert service.get("/status") == before
