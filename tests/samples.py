"""Small logs that several test files share."""

import numpy as np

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
