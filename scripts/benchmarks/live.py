"""What a site does: it sends a user's event, and then asks for their default list."""

import http.client
import json
import tempfile
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import numpy as np

from app.cli.local import local_service
from app.simulation.client import call
from benchmarks.logs import event_rows, log_folders
from benchmarks.memory import run_measured
from benchmarks.postgres import throw_away_postgres
from benchmarks.table import header, row

CLIENTS, SECONDS = 8, 10
SHARED_EVENTS, SHARED_EVERY = 200_000, 20


def pairs_a_second(
    url: str, users: list[str], items: list[str], clients: int, shared: bool
) -> float:
    def pairs(seed: int) -> int:
        rng, count = np.random.default_rng([seed, clients, shared]), 0
        # httpx would take as much of the machine as the service does.
        with closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:

            def send(method: str, path: str, body: str | None = None) -> None:
                connection.request(method, path, body, {"Content-Type": "application/json"})
                with connection.getresponse() as reply:
                    assert reply.read() and reply.status == 200

            while time.monotonic() < deadline:
                count += 1
                is_shared = shared and count % SHARED_EVERY == 0
                user = "shared" if is_shared else users[rng.integers(len(users))]
                event = {"user_id": user, "item_id": items[rng.integers(len(items))]}
                send("POST", "/events", json.dumps(event))
                send("GET", f"/recommend/{quote(user, safe='')}?exclude_seen=true")
        return count

    deadline = time.monotonic() + SECONDS
    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(pairs, range(clients))) / SECONDS


def measure(folder: Path, url: str, scratch: Path) -> list[str]:
    events = event_rows(folder)
    users, items = (sorted({event[name] for event in events}) for name in ("user_id", "item_id"))
    for kind in ("items", "events"):
        run_measured(url, "import", kind, folder / f"{kind}.csv.gz")
    run_measured(url, "refit")
    seconds, _ = run_measured(url, "export", "recommendations", scratch / "lists.csv")

    with local_service(url, "--no-refit", log_level="error") as service:
        for start in range(0, SHARED_EVENTS, 10_000):
            rows = [
                events[n % len(events)] | {"user_id": "shared", "event_id": n}
                for n in range(start, start + 10_000)
            ]
            call(service.client, "POST", "/events", json=rows)
        alone, together, with_shared = (
            pairs_a_second(service.url, users, items, clients, shared)
            for clients, shared in ((1, False), (CLIENTS, False), (CLIENTS, True))
        )
    rates = (f"{rate:,.0f}" for rate in (alone, together))
    return [*rates, f"{with_shared / together:.2f}×", f"{len(users) / seconds:,.0f}"]


def run(options: Namespace) -> None:
    shared = f"with one in {SHARED_EVERY} from an id of {SHARED_EVENTS:,} events"
    pairs = "pairs a second, one client", f"{CLIENTS} clients"
    header("log", "database", *pairs, shared, "users exported a second")
    with tempfile.TemporaryDirectory() as scratch, throw_away_postgres() as postgres:
        for folder in log_folders(options.data):
            urls = {
                "SQLite": f"sqlite:///{scratch}/{folder.name}.db",
                "PostgreSQL": postgres.new_database(),
            }
            for name, url in urls.items():
                row(folder.name, name, *measure(folder, url, Path(scratch)))
