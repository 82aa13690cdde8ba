"""A small site whose users each keep to one genre."""

import time

import numpy as np

from tests.samples import DAY

GENRES = ("crime", "jazz", "space", "trains", "wine")
ITEMS_A_GENRE = 24


def genre_of(item_id):
    return item_id.partition("-")[0]


def fan(genre, number=0):
    return f"{genre}-fan-{number}"


def open_site(service, fans=20, visits=12, **more):
    """The log ends a day ago, and the lower an item's number, the more it is opened."""
    rng, end = np.random.default_rng(0), time.time() - DAY
    items = [
        {"item_id": f"{genre}-{number}", "categories": [genre]}
        for genre in GENRES
        for number in range(ITEMS_A_GENRE)
    ]
    events = [
        {
            "user_id": fan(genre, number),
            "item_id": f"{genre}-{int(ITEMS_A_GENRE * rng.random() ** 1.5)}",
            "timestamp": end - rng.uniform(0, 60 * DAY),
            **{name: draw(rng) for name, draw in more.items()},
        }
        for genre in GENRES
        for number in range(fans)
        for _ in range(visits)
    ]
    service.post("/items", items)
    service.post("/events", events)
    assert service.work()
    return service
