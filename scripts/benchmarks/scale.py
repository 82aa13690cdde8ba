"""A million users, 20 million events and 100,000 items with learned vectors, on one machine."""

import tempfile
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from app.cli.local import local_service
from app.simulation.client import call
from benchmarks.load import wait_for
from benchmarks.memory import peak_megabytes, run_measured
from benchmarks.synthetic import START, YEAR, write_events, write_items
from benchmarks.table import header, row

USERS, EVENTS, ITEMS = 1_000_000, 20_000_000, 100_000


def _until_fitted(client: httpx.Client, users: range, seconds: int) -> float:
    def visits() -> int:
        return call(client, "GET", f"/users/{users[-1]}")["model"]["visits"]

    before = visits()
    rows = [{"user_id": u, "item_id": 1, "timestamp": START + YEAR + seconds} for u in users]
    call(client, "POST", "/events", json=rows)
    return wait_for(lambda: visits() > before, 600)


def run(options: Namespace) -> None:
    header("what", "time", "peak memory")
    with tempfile.TemporaryDirectory() as scratch:
        folder, url = Path(scratch), f"sqlite:///{scratch}/large.db"
        run_measured(
            url,
            "import",
            "items",
            write_items(folder / "items.parquet", ITEMS, False, options.seed),
        )
        for half in range(2):
            file = write_events(
                folder / "events.csv", EVENTS // 2, USERS, ITEMS, options.seed + half
            )
            seconds, megabytes = run_measured(url, "import", "events", file)
            row(f"import of {EVENTS // 2:,} events", f"{seconds:.0f} s", f"{megabytes:,.0f} MB")

        with (
            local_service(url, "--no-refit", log_level="error") as service,
            ThreadPoolExecutor() as pool,
        ):
            refit, rng = pool.submit(run_measured, url, "refit"), np.random.default_rng(0)
            waits: list[float] = []
            while not refit.done() or len(waits) % 200:
                started = time.monotonic()
                call(service.client, "GET", f"/recommend/{rng.integers(USERS)}")
                waits.append(1000 * (time.monotonic() - started))
                time.sleep(0.05)
            row("full refit", f"{refit.result()[0]:.0f} s", f"{refit.result()[1]:,.0f} MB")
            served = f"median {np.median(waits):.1f} ms, longest {max(waits):,.0f} ms"
            row(
                "/recommend meanwhile",
                served,
                f"{sum(peak_megabytes(service.process.pid)):,.0f} MB",
            )

        seconds, megabytes = run_measured(url, "evaluate")
        row("evaluate", f"{seconds:.0f} s", f"{megabytes:,.0f} MB")

        with local_service(url, log_level="error") as service:
            client, users = service.client, range(1_000, 51_000, 50)
            _until_fitted(client, users[:1], 10**6)  # until the worker has started
            row(
                "1,000 users' new events are fitted",
                f"{_until_fitted(client, users, 2 * 10**6):.1f} s",
                "",
            )
            for part in range(10):
                visits = [
                    {"user_id": 0, "items": [1], "timestamp": START + 300 * n + 7}
                    for n in range(part, 100_000, 10)
                ]
                call(client, "POST", "/arrivals", json=visits)
            waited = _until_fitted(client, users[:1], 3 * 10**6)
            row("a user is fitted, behind one with 100,000 visits", f"{waited:.1f} s", "")
