import time

import numpy as np
import pytest

from app import times
from tests.samples import DAY, event, shop


@pytest.fixture
def fitted(start_service):
    service = start_service(estimator="paper")
    shop(service)
    service.refit()
    return service


def scores(reply):
    return {item["item_id"]: item["score"] for item in reply["items"]}


def test_an_empty_service_answers_an_empty_list(service):
    for _ in range(2):
        reply = service.get("/recommend/ada", temperature=1)
        assert (reply["items"], reply["source"], reply["fitted_at"]) == ([], "popular", None)
        service.refit()


def test_before_any_model_the_most_opened_items_come_first(service):
    service.post(
        "/events", [event(user, "b") for user in "xyz"] + [event("x", "c"), event("x", "a")]
    )
    assert service.ids("/recommend/ada") == ["b", "a", "c"]


def test_scores_are_the_contracts_formulas(fitted):
    model = fitted.get("/users/ada")["model"]
    items = fitted.ids("/recommend/ada", n=100)
    vectors = np.array([fitted.get(f"/items/{item}")["vector"] for item in items])
    impulse, utility = vectors @ model["impulse"], vectors @ model["utility"]
    fading, lasting = (1 + impulse) / 4, (1 + utility) / 4
    formulas = {
        "utility": utility,
        "engagement": impulse + utility,
        "utility_rate": model["base_rate"] * lasting / (1 - fading - lasting),
    }
    for objective, expected in formulas.items():
        reply = fitted.get("/recommend/ada", n=100, objective=objective)
        assert (reply["objective"], reply["source"]) == (objective, "personal")
        assert scores(reply) == pytest.approx(dict(zip(items, expected, strict=True)), abs=1e-4)
        assert list(scores(reply).values()) == sorted(scores(reply).values(), reverse=True)


@pytest.mark.parametrize(
    ("source", "user"), [("personal", "ada"), ("population", "new"), ("popular", "ada")]
)
def test_hiding_excluding_and_paging_work_for_every_source(service, source, user):
    shop(service)
    if source != "popular":
        service.refit()
    path = f"/recommend/{user}"
    assert service.get(path)["source"] == source
    whole = service.ids(path, n=20)
    assert [i for offset in (0, 7, 14) for i in service.ids(path, n=7, offset=offset)] == whole
    assert service.ids(path, n=5, exclude=[whole[0], "unknown", whole[1]]) == whole[2:7]

    service.post("/items", {"item_id": whole[0], "available": False})
    service.client.delete(f"/items/{whole[1]}")
    service.post("/items", {"item_id": whole[2], "expires_at": time.time() - 1})
    service.post("/items", {"item_id": whole[3], "published_at": time.time() + DAY})
    assert service.ids(path, n=5) == whole[4:9]
    assert not set(whole[:4]) & set(service.ids(f"/similar/{whole[5]}", n=20))
    ranked = service.post("/rank", {"user_id": user, "items": ["new", *whole[:6], whole[5]]})
    assert (list(scores(ranked)), ranked["unavailable"]) == ([*whole[4:6], "new"], whole[:4])


def test_only_posting_brings_an_item_back(service):
    service.post("/events", [event("ada", item) for item in "abc"])
    service.post("/items", {"item_id": "a", "available": False})
    service.client.delete("/items/b")
    service.post("/events", [event("bob", item) for item in "abc"])
    assert service.ids("/recommend/ada") == ["c"]
    assert service.client.get("/items/b").status_code == 404
    assert set(service.get("/sessions/ada")["sessions"][0]["items"]) == {"a", "b", "c"}

    service.post("/items", [{"item_id": "a", "available": True}, {"item_id": "b"}])
    assert service.ids("/recommend/ada") == ["a", "b"]
    assert service.get("/status")["unlisted_items"] == 1


def test_equal_scores_are_in_id_order(fitted):
    twins = [f"twin{i:02}" for i in range(37)]
    rows = [
        {"item_id": twin, "vector": [0.1, 0.7, 0.3, 0.9], "categories": ["t"]} for twin in twins
    ]
    for part in (rows[20:], rows[:20]):
        fitted.post("/items", part)
        fitted.get("/recommend/ada")
    assert fitted.ids("/recommend/ada", category="t", n=50) == twins
    assert fitted.ids("/recommend/ada", category="t", n=3, offset=2) == twins[2:5]


def test_filters(fitted):
    odd = {f"i{i:02}" for i in range(1, 20, 2)}
    assert set(fitted.ids("/recommend/ada", category=["odd", "none"], n=99)) == odd
    assert set(fitted.ids("/recommend/ada", exclude_category="even", n=99)) == odd
    fitted.post("/items", {"item_id": "i01", "categories": ["even"]})
    assert set(fitted.ids("/similar/i00", category="odd", n=99)) == odd - {"i01"}

    fitted.post("/items", {"item_id": "i19", "published_at": time.time() - 9 * DAY})
    # i00 to i09 have old events; the rest were first heard of just now.
    assert set(fitted.ids("/recommend/ada", max_age_days=8, n=99)) == {
        f"i{i}" for i in range(10, 19)
    }


def test_a_seen_item_leaves_at_once(fitted):
    first, second = fitted.ids("/recommend/ada", exclude_seen=True, n=2)
    fitted.post("/events", [event("ada", first), event("ada", second, event_type="impression")])
    assert fitted.ids("/recommend/ada", exclude_seen=True, n=1) == [second]


def test_a_seeded_draw_repeats_and_pages(fitted):
    drawn = fitted.get("/recommend/ada", temperature=0.5, seed=1, n=20)
    weights = np.exp(np.array(list(scores(drawn).values())) / 0.5)
    chances = weights / weights[::-1].cumsum()[::-1]
    assert [item["probability"] for item in drawn["items"]] == pytest.approx(chances)
    page = fitted.ids("/recommend/ada", temperature=0.5, seed=1, n=5, offset=5)
    assert page == list(scores(drawn))[5:10]
    assert fitted.ids("/recommend/ada", temperature=0.5, seed=2, n=20) != list(scores(drawn))
    assert "needs a seed" in fitted.client.get("/recommend/ada?temperature=1&offset=5").text


def test_a_vector_posted_after_the_fit_is_used_at_once(fitted):
    utility = fitted.get("/users/ada")["model"]["utility"]
    fitted.post("/items", {"item_id": "perfect", "vector": utility})
    assert fitted.ids("/recommend/ada", objective="utility", n=1) == ["perfect"]


def test_similar_ranks_by_cosine_even_before_a_fit(service):
    vectors = {"a": [1, 0], "b": [3, 4], "c": [-1, 0], "d": None}
    service.post("/items", [{"item_id": name, "vector": one} for name, one in vectors.items()])
    assert scores(service.get("/similar/a")) == pytest.approx({"b": 0.6, "c": -1})
    assert service.ids("/similar/d") == []


def test_another_process_sees_writes(start_service):
    writer, reader = start_service(), start_service()
    shop(writer)
    writer.refit()
    first, second, third = reader.ids("/recommend/ada", n=3, exclude_seen=True)
    writer.post("/items", {"item_id": first, "available": False})
    writer.post("/events", event("ada", second))
    assert reader.ids("/recommend/ada", n=1, exclude_seen=True) == [third]
    writer.client.delete("/users/ada")
    assert reader.get("/recommend/ada")["source"] == "population"


def test_unknown_things_and_bad_parameters_are_errors(service):
    for path in ("/users/x", "/items/x", "/similar/x", "/sessions/x"):
        assert service.client.get(path).status_code == 404
    queries = ["count=3", "n=0", "n=1001", "temperature=nan", "objective=clicks", "exclude=%00"]
    paths = [
        "/status?x=1",
        "/users/a?x=1",
        "/users/%00",
        "/sessions/a?by=mood",
        "/similar/a?seed=1",
    ]
    for path in paths + [f"/recommend/a?{query}" for query in queries]:
        assert service.client.get(path).status_code == 422, path


def test_an_item_leaves_at_the_moment_that_it_expires(fitted, monkeypatch):
    first, second = fitted.ids("/recommend/ada", objective="next", n=2)
    fitted.post("/items", {"item_id": first, "expires_at": time.time() + 600})
    assert [fitted.ids("/recommend/ada", objective="next", n=1) for _ in range(3)] == [[first]] * 3
    later = times.now() + times.HOUR
    monkeypatch.setattr(times, "now", lambda: later)
    assert fitted.ids("/recommend/ada", objective="next", n=1) == [second]
