"""What filters, pages and merges cost, over HTTP."""

import http.client
import json
import tempfile
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np

from app.cli.local import local_service
from app.simulation.client import call
from benchmarks.memory import run_measured
from benchmarks.postgres import throw_away_postgres
from benchmarks.synthetic import START, write_events, write_items
from benchmarks.table import header, row
from benchmarks.timing import median_ms

N_ITEMS, N_USERS, REPEATS, MERGED_EVENTS = 100_000, 10_000, 200, 100
FILTERS = {
    "three conditions": "year >= 1990 AND price <= {} AND NOT ('1' IN categories)",
    "three with a distance": "distance_km(lat, lon, 40.{}, -74) < 9 AND brand != '1' AND year > 0",
}

Send = Callable[..., None]


def attributes(seed: int) -> list[dict[str, Any]]:
    drawn = np.random.default_rng(seed).random((N_ITEMS, 5)).tolist()
    return [
        {
            "item_id": number,
            "attributes": {
                **{"year": 1950 + int(75 * year), "price": round(100 * price, 2)},
                **{"brand": str(int(500 * brand)), "lat": 40 + north, "lon": -74.5 + east},
            },
        }
        for number, (year, price, brand, north, east) in enumerate(drawn)
    ]


def measure(send: Send) -> dict[str, str]:
    users = iter(range(N_USERS))  # each is new to the process

    def one_list(**query: object) -> None:
        send("GET", f"/recommend/{next(users)}?{urlencode(query)}")

    def page(number: int) -> None:
        rows = [
            {},
            {"objective": "trending"},
            {"objective": "newest"},
            {"similar_to": number},
        ]
        rows.append({"filter": "year < 1980", "max_per": "brand:1"})
        send("POST", "/pages", {"user_id": next(users), "rows": rows})

    def beside_plain(work: Callable[[int], None]) -> tuple[float, float]:
        """In turns, so that both meet the same machine."""
        pairs = [
            (median_ms(lambda _: one_list(), 1), median_ms(lambda _, n=n: work(n), 1))  # type: ignore[misc]
            for n in range(REPEATS)
        ]
        plain, other = np.median(pairs, axis=0)
        return plain, other

    usual = median_ms(lambda _: one_list(), REPEATS)
    found = {"a default list": f"{usual:.1f} ms"}
    for name, text in FILTERS.items():
        first = median_ms(lambda _, text=text: one_list(filter=text.format(50)), 1)  # type: ignore[misc]
        plain, again = beside_plain(lambda _, text=text: one_list(filter=text.format(50)))  # type: ignore[misc]
        found[f"a filter of {name}; its first use"] = (
            f"{again / plain:.2f}×; {first - usual:+.1f} ms"
        )
        plain, new = beside_plain(lambda n, text=text: one_list(filter=text.format(n)))  # type: ignore[misc]
        found[f"a filter of {name}, new each time"] = f"{new / plain:.2f}×"
    plain, paged = beside_plain(page)
    found["a page of five rows"] = f"{paged:.1f} ms ({paged / plain:.2f}× a list)"

    for cookie in range(REPEATS):
        events = [
            {"user_id": f"c{cookie}", "item_id": n, "timestamp": START + n}
            for n in range(MERGED_EVENTS)
        ]
        send("POST", "/events", events)
    merge = median_ms(lambda n: send("POST", "/merges", {"user_id": f"c{n}", "into": n}), REPEATS)
    return found | {f"merging an id of {MERGED_EVENTS} events": f"{merge:.1f} ms"}


def on_database(url: str, folder: Path, seed: int) -> dict[str, str]:
    run_measured(
        url, "import", "items", write_items(folder / "items.parquet", N_ITEMS, False, seed)
    )
    run_measured(
        url,
        "import",
        "events",
        write_events(folder / "log.csv", 20 * N_USERS, N_USERS, N_ITEMS, seed),
    )
    with local_service(url, "--no-refit", log_level="error") as service:
        rows = attributes(seed)
        for start in range(0, N_ITEMS, 10_000):
            call(service.client, "POST", "/items", json=rows[start : start + 10_000])
        run_measured(url, "refit")
        # httpx would add a millisecond to both sides, and flatter the ratios.
        with closing(http.client.HTTPConnection(service.url.removeprefix("http://"))) as connection:

            def send(method: str, path: str, body: object = None) -> None:
                text = None if body is None else json.dumps(body)
                connection.request(method, path, text, {"Content-Type": "application/json"})
                with connection.getresponse() as reply:
                    said = reply.read()
                    assert reply.status == 200 and b"warnings" not in said

            return measure(send)


def run(options: Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch, throw_away_postgres() as postgres:
        urls = f"sqlite:///{scratch}/rules.db", postgres.new_database()
        on_sqlite, on_postgres = (on_database(url, Path(scratch), options.seed) for url in urls)
    header("what", "SQLite", "PostgreSQL")
    for name, figure in on_sqlite.items():
        row(name, figure, on_postgres[name])
