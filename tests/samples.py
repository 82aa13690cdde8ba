"""Small logs that several test files share."""

import numpy as np

from app.arrays import offsets_of
from app.data.catalogue import COLUMNS, Catalogue
from app.data.log import Log
from app.data.visits import Visits
from app.models.corpus import Corpus

START = 1_767_225_600  # 2026-01-01T00:00:00Z
HOUR, DAY = 3_600, 86_400


def event(user, item, seconds=0, **more):
    return {"user_id": user, "item_id": item, "timestamp": START + seconds, **more}


def arrival(user, items, seconds=0, **more):
    return {"user_id": user, "items": items, "timestamp": START + seconds, **more}


def shop(service, n_items=20, users=("ada", "bob", "cy"), visits=30):
    """Items with vectors, in the categories even and odd, and users who visit at random."""
    rng = np.random.default_rng(0)
    items = [
        {"item_id": f"i{i:02}", "vector": vector, "categories": ["odd" if i % 2 else "even"]}
        for i, vector in enumerate(rng.normal(size=(n_items, 4)).tolist())
    ]
    service.post("/items", items)
    rows = [
        arrival(user, [f"i{rng.integers(n_items // 2):02}"], float(seconds))
        for user in users
        for seconds in rng.uniform(0, 40 * DAY, visits)
    ]
    service.post("/arrivals", rows)
    return [item["item_id"] for item in items]


def visits_of(users, times, items):
    """Each event as an arrival to itself."""
    order, n_events = np.lexsort((times, users)), len(users)
    keys, counts = np.unique_counts(users)
    return Visits(
        user_keys=keys,
        offsets=offsets_of(counts),
        starts=times[order],
        ends=times[order],
        posted=np.ones(n_events, bool),
        item_offsets=np.arange(n_events + 1),
        items=items[order],
        item_times=times[order],
        types=np.zeros(n_events, int),
        weights=np.ones(n_events, "f"),
    )


def catalogue_of(n_items, **columns):
    """Available items whose ids are their keys, with any other columns as given."""
    rows = {name: [None] * n_items for name in COLUMNS}
    rows |= {"key": range(n_items), "item_id": [str(key) for key in range(n_items)]}
    return Catalogue().with_items(rows | {"available": [True] * n_items} | columns)


def corpus_of(users, times, items, catalogue, **more):
    visits = visits_of(users, times, items)
    return Corpus(catalogue, Log(visits), visits.newest, device="cpu", **more)
