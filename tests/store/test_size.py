"""What a generation costs follows the items in use, not all that were ever named."""

import tracemalloc

import numpy as np
import pytest

from app import times
from app.store.erasure import prune
from tests.samples import DAY, START, event

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def generation_bytes(service):
    return service.sql("SELECT sum(length(data)) FROM artefacts")


def open_some(service, item_ids, day=0):
    picks = np.random.default_rng(0).choice(item_ids, 300).tolist()
    service.post("/events", [event(n % 30, item, day * DAY + n) for n, item in enumerate(picks)])


def post_vectors(service, n_items, dimensions):
    vectors = np.random.default_rng(0).normal(size=(n_items, dimensions)).round(2).tolist()
    service.post("/items", [{"item_id": n, "vector": vector} for n, vector in enumerate(vectors)])


def test_an_item_that_nobody_opened_costs_only_its_description(service):
    rows = [{"item_id": n, "title": f"part{n % 90} of{n % 77}"} for n in range(10_000)]
    service.post("/items", rows)
    open_some(service, range(10_000))
    service.work()
    assert generation_bytes(service) < 200 * len(rows)


@pytest.mark.parametrize("posted", [True, False], ids=["expiring", "named by events"])
def test_it_levels_off_while_the_catalogue_turns_over(service, posted):
    sizes = []
    for day in range(5):
        item_ids = [f"{day}-{n}" for n in range(300)]
        if posted:
            expiry = {"expires_at": START + (day + 1) * DAY, "categories": ["news"]}
            service.post("/items", [{"item_id": item} | expiry for item in item_ids])
        open_some(service, item_ids, day)
        sum(prune(service.database, (START + day * DAY) * times.SECOND))
        service.refit()
        sizes.append(generation_bytes(service))
    assert sizes[-1] < 1.1 * sizes[0]


def test_supplied_vectors_are_not_stored_again(service):
    post_vectors(service, 1_000, 1_024)
    open_some(service, range(1_000))
    service.work()
    assert generation_bytes(service) < 1_000 * 1_024 * 4 / 5


@pytest.mark.parametrize("change", ["an event", "an item", "a generation"])
def test_a_change_does_not_copy_the_supplied_vectors(service, change):
    post_vectors(service, 2_000, 1_024)
    open_some(service, range(2_000))
    service.work()
    service.get("/recommend/0")
    if change == "an event":
        service.post("/events", event(0, "new"))
    elif change == "an item":
        service.post("/items", {"item_id": "new", "vector": [1] * 1_024})
    else:
        service.refit()
    tracemalloc.start()
    service.get("/recommend/0")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000 * 1_024 * 4 / 2
