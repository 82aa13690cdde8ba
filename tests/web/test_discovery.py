"""More like this, reasons, new items, and one id's reach into other people's lists."""

import time
from collections import Counter

import numpy as np
import pytest

from app.models.quick.model import QuickModel
from tests.samples import DAY, HOUR
from tests.sites import GENRES, fan, genre_of, open_site

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
FANS = [fan(genre, number) for genre in GENRES for number in range(20)]


@pytest.fixture
def site(service):
    return open_site(service)


def lists(service, users=FANS, **query):
    return [service.ids(f"/recommend/{user}", **query) for user in users]


def test_items_that_the_same_people_open_are_alike_whatever_their_category(site):
    pair = ("wine-20", "space-20")
    site.post(
        "/events", [{"user_id": user, "item_id": item} for user in range(30) for item in pair]
    )
    site.refit()
    first, *others = site.ids("/similar/wine-20")
    assert (first, set(map(genre_of, others))) == ("space-20", {"wine"})


def test_similar_leaves_out_what_a_named_user_has_seen_if_asked(site):
    every = site.ids("/similar/jazz-0", n=999)
    seen = {
        item
        for visit in site.get(f"/sessions/{fan('jazz')}")["sessions"]
        for item in visit["items"]
    }
    unseen = site.ids("/similar/jazz-0", n=999, user_id=fan("jazz"), exclude_seen=True)
    assert unseen == [item for item in every if item not in seen] != every
    assert site.ids("/similar/jazz-0", n=999, user_id="nobody", exclude_seen=True) == every
    assert "needs a user_id" in site.client.get("/similar/jazz-0?exclude_seen=true").text


@pytest.mark.parametrize("objective", ["balanced", "next", "utility"])
def test_a_reason_is_the_opened_item_that_put_it_there(site, objective):
    def reasons(user, **query):
        reply = site.get(f"/recommend/{user}", objective=objective, explain=True, n=30, **query)
        return {item["item_id"]: item["because"] for item in reply["items"]}

    found = reasons("visitor", recent=["wine-3", "space-3"], exclude_seen=True)
    assert found == {item: f"{genre_of(item)}-3" for item in found}
    assert set(reasons("stranger").values()) == {None}
    site.client.delete("/items/wine-3")
    assert "wine-3" not in reasons("visitor", recent=["wine-3", "space-3"]).values()


def test_a_described_item_has_neighbours_and_readers_with_no_refit(site):
    site.post("/items", [{"item_id": f"jazz-{n}", "title": f"Bebop {n}"} for n in (1, 2)])
    site.post("/items", {"item_id": "by-title", "title": "More bebop"})
    assert set(site.ids("/similar/by-title", n=2)) == {"jazz-1", "jazz-2"}

    site.post("/items", {"item_id": "new", "categories": ["wine"]})
    assert set(map(genre_of, site.ids("/similar/new"))) == {"wine"}
    for _ in ("before a refit", "and after"):
        reached = [user for user, ids in zip(FANS, lists(site), strict=True) if "new" in ids]
        assert len(reached) >= 2
        assert set(map(genre_of, reached)) == {"wine"}
        site.refit()


def test_a_flood_of_new_items_takes_no_more_room_and_pages_do_not_overlap(site, start_service):
    def room(count):
        site.post(
            "/items", [{"item_id": f"new-{n}", "categories": [GENRES[n % 5]]} for n in range(count)]
        )
        return Counter(item for ids in lists(site) for item in ids if genre_of(item) == "new")

    few, flood = room(50), room(5_000)
    assert 10 <= flood.total() <= few.total() <= 0.05 * 10 * len(FANS)
    assert len(few) > few.total() / 2  # they share the room
    pages = zip(lists(site), lists(site, offset=10), strict=True)
    assert [first + second for first, second in pages] == lists(site, n=20)
    assert "new" not in {
        genre_of(item) for ids in lists(start_service(hit_budget=0)) for item in ids
    }


@pytest.mark.parametrize("span", [HOUR, 50 * DAY], ids=["burst", "spread"])
def test_an_outsized_id_changes_nobody_elses_list(site, span):
    users, now = ["stranger", *FANS[::10]], time.time()
    before = lists(site, users)
    rows = [
        {
            "user_id": "bot",
            "item_id": "wine-23" if n % 2 else f"jazz-{n % 24}",
            "timestamp": now - n * span / 2_000,
        }
        for n in range(2_000)
    ]
    site.post("/events", rows)
    site.refit()
    assert lists(site, users) == before
    assert set(map(genre_of, site.ids("/recommend/bot"))) <= {"wine", "jazz"}


def test_one_persons_repeats_and_weights_lift_no_item_for_strangers(site):
    rows = [
        {"user_id": "fan", "item_id": "wine-23", "timestamp": time.time() - n * 60}
        for n in range(90)
    ]
    site.post("/events", [*rows, {"user_id": "whale", "item_id": "jazz-23", "weight": 1e9}])
    site.refit()
    for objective in ("balanced", "next"):
        assert not {"wine-23", "jazz-23"} & set(
            site.ids("/recommend/stranger", objective=objective, n=5)
        )


def test_before_any_fit_one_persons_repeats_count_for_little(service):
    rows = [{"user_id": "fan", "item_id": "niche", "event_id": n} for n in range(1_000)]
    service.post("/events", rows + [{"user_id": user, "item_id": "hit"} for user in range(4)])
    assert service.ids("/recommend/stranger") == ["hit", "niche"]


def test_a_stray_date_makes_no_item_old_and_buries_no_fresh_one(site):
    site.post(
        "/items",
        {"item_id": "fresh", "categories": ["wine"], "published_at": time.time() - 2 * HOUR},
    )
    site.post("/items", {"item_id": "new", "categories": ["wine"]})
    site.post("/events", {"user_id": "lost", "item_id": "new", "timestamp": "1971-01-01T00:00:00Z"})
    site.refit()
    assert set(site.ids("/recommend/stranger", max_age_days=0.5)) == {"fresh", "new"}
    ahead = {"user_id": "early", "item_id": "jazz-1", "timestamp": time.time() + 23 * HOUR}
    site.post("/events", ahead)
    site.refit()
    snapshot = site.snapshot()
    assert snapshot.models[QuickModel].fresh_keys.tolist() == [snapshot.catalogue.key_of("fresh")]


def test_supplied_vectors_count_as_far_as_they_agree_with_what_people_open(site):
    rng, ids = np.random.default_rng(0), site.ids("/recommend/stranger", n=999)
    good = [np.eye(8)[GENRES.index(genre_of(item))] for item in ids]
    newcomer = {"item_id": "new", "categories": ["wine"], "vector": np.eye(8)[0].tolist()}
    for vectors, genre in ((rng.normal(size=(len(ids), 8)), "wine"), (good, GENRES[0])):
        rows = [{"item_id": i, "vector": v.tolist()} for i, v in zip(ids, vectors, strict=True)]
        site.post("/items", [*rows, newcomer])
        site.refit()
        assert set(map(genre_of, site.ids("/similar/new"))) == {genre}
