"""GET /recommend when idle and during a refit, and on a million items beside plain numpy."""

import tempfile
import threading
import time
from argparse import Namespace
from pathlib import Path

import numpy as np

from app.cli.local import LocalService, local_service
from app.simulation.client import call
from benchmarks.memory import run_measured
from benchmarks.synthetic import DIMENSIONS, fitted_database
from benchmarks.table import header, row
from benchmarks.timing import median_ms
from benchmarks.wrk import wrk

USERS, EVENTS_A_SECOND = 2_000, 100


def _lists(query: str = "") -> str:
    return f'"GET", "/recommend/" .. (n * 7 % {USERS}) .. "{query}"'


def _busy_p99(service: LocalService, database_url: str) -> float:
    """While full refits follow each other and events keep coming."""
    stop = threading.Event()

    def ingest() -> None:
        rng = np.random.default_rng(0)
        while not stop.wait(10 / EVENTS_A_SECOND):
            rows = [{"user_id": int(user), "item_id": 1} for user in rng.integers(USERS, size=10)]
            call(service.client, "POST", "/events", json=rows)

    def refit() -> None:
        while not stop.is_set():
            call(service.client, "POST", "/refit?wait=true")

    run_measured(database_url, "refit", "--model", "next")
    with local_service(database_url, log_level="error"):  # for its worker
        threads = [threading.Thread(target=work) for work in (ingest, refit)]
        for thread in threads:
            thread.start()
        time.sleep(3)
        p99 = wrk(service.url, _lists(), seconds=15).p99_ms
        stop.set()
        for thread in threads:
            thread.join()
    return p99


def run(options: Namespace) -> None:
    header("what", "ours", "reference", "ratio")
    with tempfile.TemporaryDirectory() as scratch:
        url = f"sqlite:///{scratch}/small.db"
        fitted_database(url, Path(scratch), 200_000, USERS, 10_000, options.seed)
        with local_service(url, "--no-refit", log_level="error") as service:
            for query in ("", "?temperature=0.2&exclude_seen=true", "?objective=utility"):
                rate = wrk(service.url, _lists(query), seconds=10).per_second
                row(f"/recommend{query}, a second", f"{rate:,.0f}", "", "")
            idle, busy = wrk(service.url, _lists(), seconds=10).p99_ms, _busy_p99(service, url)
            row(
                "99th percentile in refit and ingest",
                f"{busy:.1f} ms",
                f"{idle:.1f} ms",
                f"{busy / idle:.1f}×",
            )

        url = f"sqlite:///{scratch}/large.db"
        fitted_database(url, Path(scratch), 20_000, 200, 1_000_000, options.seed)
        with local_service(url, "--no-refit", log_level="error") as service:
            ours = median_ms(lambda n: call(service.client, "GET", f"/recommend/{n}"), 100)
    vectors = np.random.default_rng(0).standard_normal((1_000_000, DIMENSIONS), np.float32)
    plain = median_ms(lambda n: np.argpartition(vectors @ vectors[n], -10), 100)
    row(
        "a user's first request, 1,000,000 items",
        f"{ours:.1f} ms",
        f"{plain:.1f} ms",
        f"{ours / plain:.2f}×",
    )
