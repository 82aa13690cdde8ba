"""Ratings, dislikes, weights and impressions, as a caller sees them."""

import time

import pytest

from app import times
from app.data.history import WINDOW
from app.worker.schedule import generation_is_due
from tests.samples import DAY, event
from tests.sites import fan, genre_of, open_site

OBJECTIVES = ("balanced", "next", "utility", "engagement", "utility_rate")
ADA = fan("jazz")
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def say(service, item_id, user=ADA, **fields):
    service.post("/events", {"user_id": user, "item_id": item_id, **fields})


def is_listed(service, item_id, user=ADA):
    """In every kind of list alike."""
    lists = [service.ids(f"/recommend/{user}", objective=one, n=999) for one in OBJECTIVES]
    lists.append(service.ids("/similar/jazz-9", user_id=user, n=999))
    ranked = service.post("/rank", {"user_id": user, "items": [item_id]})
    [answer] = {item_id in ids for ids in lists} | {item_id not in ranked["unavailable"]}
    return answer


def test_a_dislike_leaves_every_list_at_once_until_it_is_liked_again(service):
    open_site(service, fans=4)
    dislikes = [
        {"event_type": "thumbs_down"},
        {"weight": -0.5},
        {"event_type": "hate", "rating": 5},
    ]
    likes = [{"event_type": "like"}, {"weight": 1}, {"event_type": "order", "weight": 3}]
    for dislike, like in zip(dislikes, likes, strict=True):
        say(service, "jazz-0", **dislike)
        assert not is_listed(service, "jazz-0")
        assert is_listed(service, "jazz-0", user=fan("jazz", 1))
        say(service, "jazz-0", event_type="view")
        say(service, "jazz-0", **like, timestamp=time.time() - DAY)  # sent late
        assert not is_listed(service, "jazz-0")
        say(service, "jazz-0", **like)
        assert is_listed(service, "jazz-0")


def test_a_dislike_holds_before_any_fit_and_makes_no_visit(service):
    service.post("/events", [event("bob", "a"), event("bob", "b"), event("ada", "a", weight=-1)])
    assert service.ids("/recommend/ada") == ["b"]
    assert service.get("/users/ada")["visits"] == 0


@on_sqlite
def test_the_setting_decides_what_a_type_weighs(start_service):
    service = start_service(event_weights={"hate": 1, "refund": -2})
    rows = [event("ada", kind, event_type=kind) for kind in ("hate", "refund", "dislike")]
    service.post("/events", rows)
    assert service.ids("/recommend/ada") == ["hate"]


@on_sqlite
@pytest.mark.parametrize(
    ("lowest", "low", "middling", "highest"),
    [(1, 2, 3, 5), (0, 20, 50, 100), (-10, -6, 0, 10), (0, 0, 1, 1)],
)
def test_a_low_rating_counts_on_any_scale(service, lowest, low, middling, highest):
    open_site(service, fans=4, rating=lambda rng: float(rng.choice([lowest, highest, highest])))
    say(service, "wine-0", user="prankster", rating=1e9)
    service.refit()
    say(service, "wine-1", rating=low)
    assert not is_listed(service, "wine-1")
    say(service, "wine-1", rating=middling)
    assert is_listed(service, "wine-1")


def test_an_old_dislike_holds_in_a_long_log(service):
    service.post("/events", [event("ada", item, weight=-1) for item in ("a", "b")])
    service.post("/events", [event("ada", "c", 1 + second) for second in range(WINDOW + 5)])
    assert service.ids("/recommend/ada") == ["c"]
    service.post("/events", event("ada", "b", DAY, event_type="like"))
    assert service.ids("/recommend/ada") == ["c", "b"]


@on_sqlite
def test_dislikes_weights_and_ratings_decide_between_two_tastes(service):
    open_site(service, rating=lambda rng: int(rng.integers(1, 6)))
    signals = {
        "dislikes": ({}, {"weight": -1}),
        "weights": ({"weight": 100}, {"weight": 0.01}),
        "ratings": ({"rating": 5}, {"rating": 1}),
    }
    for name, (for_it, against_it) in signals.items():
        for liked, other in (("space", "wine"), ("wine", "space")):
            user, start = f"{name}-{liked}", time.time() - 9 * DAY
            for day in range(4):
                say(service, f"{liked}-{day}", user, timestamp=start + day * DAY, **for_it)
                say(
                    service, f"{other}-{day}", user, timestamp=start + (4 + day) * DAY, **against_it
                )
            listed = service.ids(f"/recommend/{user}", exclude_seen=True)
            assert [genre_of(item) for item in listed].count(liked) >= 9, name


@on_sqlite
def test_dislikes_alone_count_against_their_kind(service):
    open_site(service)
    genre = genre_of(service.ids("/recommend/stranger")[0])
    say(service, f"{genre}-20", user="picky", event_type="not_interested")
    assert genre not in map(genre_of, service.ids("/recommend/picky"))


@on_sqlite
def test_an_item_that_is_shown_again_and_again_sinks_in_the_default_list_alone(service):
    open_site(service)
    [first], before = (
        service.ids(f"/recommend/{ADA}", n=1, exclude_seen=True),
        service.ids(f"/recommend/{ADA}", objective="next"),
    )
    say(service, first, event_type="impression")
    assert service.ids(f"/recommend/{ADA}", n=1, exclude_seen=True) == [first]
    for _ in range(12):
        say(service, first, event_type="impression")
    assert first not in service.ids(f"/recommend/{ADA}", exclude_seen=True)
    assert service.ids(f"/recommend/{ADA}", objective="next") == before


@on_sqlite
def test_what_everybody_passes_over_sinks_for_strangers_too(service):
    open_site(service)
    first = service.ids("/recommend/stranger")[0]
    service.post("/events", [event(user, first, event_type="impression") for user in range(300)])
    service.refit()
    assert first not in service.ids("/recommend/stranger")


def test_impressions_alone_make_no_item_no_visit_and_no_refit(service):
    service.post("/events", [event("ada", "a"), event("bob", "b")])
    service.work()
    shown = [
        event(u, "ad", second, event_type="impression")
        for u in ("ada", "cy")
        for second in range(9)
    ]
    for n_new in (18, 0):
        assert service.post("/events", shown)["stored"] == n_new
    assert service.get("/status")["pending_users"] == service.get("/users/cy")["visits"] == 0
    with service.database.read() as connection:
        assert not generation_is_due(connection, times.now() + 2 * times.DAY)
    assert "ad" not in service.ids("/recommend/bob")
    service.refit()
    assert "ad" not in service.ids("/recommend/bob")
    service.post("/events", event("cy", "ad", 99))
    assert "ad" in service.ids("/recommend/bob")


@on_sqlite
def test_impressions_that_the_setting_weighs_are_openings(service, start_service):
    service.post("/events", event("ada", "early", event_type="impression"))
    service = start_service(event_weights={"impression": 0.1})
    service.work()
    service.post("/events", event("ada", "late", event_type="impression"))
    assert service.get("/status")["pending_users"] == 1
    assert set(service.ids("/recommend/bob")) == {"early", "late"}


def test_importing_again_adds_the_ratings_and_they_survive_an_export(service, shell, tmp_path):
    content = "user_id,item_id,timestamp,rating\nada,a,1700000000,1\nada,b,1700000001,4.5\n"
    assert "Ignored columns: rating" in shell.load("events", content, "--column", "rating=")
    service.work()
    assert set(service.ids("/recommend/ada")) == {"a", "b"}
    assert "Stored 0 events" in shell.load("events", content)
    assert service.ids("/recommend/ada") == ["b"]
    assert service.work()

    shell.load("events", content.replace("4.5", "1"))  # a stored rating stands
    assert not service.work()
    shell.run("export", "events", str(tmp_path / "out.csv"))
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert [line.split(",")[7] for line in lines] == ["rating", "1.0", "4.5"]


@on_sqlite
def test_rank_goes_by_the_chance_of_an_opening_once_shown(service):
    """The front page's item is opened most, and yet by few of those who see it."""
    open_site(service)
    service.post("/items", [{"item_id": name} for name in ("front", "gem", "dud", "untried")])
    rows = []
    for user in range(1_500):
        moment = {"user_id": user, "timestamp": time.time() - user * DAY / 30}
        rows.append(moment | {"item_id": "front" if user % 4 == 0 else f"wine-{user % 24}"})
        rows += [
            moment | {"item_id": item, "event_type": "impression"} for item in ("front", "dud")
        ]
        rows += [moment | {"item_id": "gem"}] * (user % 30 == 0)
    service.post("/events", rows)
    service.refit()
    assert service.ids("/recommend/stranger", n=1) == ["front"]
    ranked = service.post(
        "/rank", {"user_id": "stranger", "items": ["dud", "front", "gem", "untried"]}
    )
    assert {item["item_id"] for item in ranked["items"][:2]} == {"gem", "untried"}


@on_sqlite
def test_one_typo_does_not_stretch_a_small_logs_scale(service):
    ratings = [("cy", "a", 1), ("cy", "b", 5), ("di", "a", 2), ("di", "b", 4), ("ed", "a", 50)]
    service.post("/events", [event(user, item, rating=rating) for user, item, rating in ratings])
    service.work()
    assert service.ids("/recommend/di") == ["b"]
    assert service.get("/status")["rating_scale"] == {"lowest": 1, "highest": 5, "low_below": 2.32}


@on_sqlite
def test_a_history_of_nothing_but_low_ratings_is_no_taste(service):
    open_site(service, rating=lambda rng: int(rng.integers(1, 6)))
    for number in range(5):
        say(service, f"wine-{number}", "critic", rating=1)
    assert "wine" not in map(genre_of, service.ids("/recommend/critic", n=30))
