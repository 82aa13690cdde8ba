"""Half an hour of the live loop on both databases at once, with items turning over."""

import tempfile
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median

import psutil

from app.simulation.client import call
from app.store.database import Database
from app.store.jobs import job_state
from benchmarks.live import Site, load_log, site
from benchmarks.postgres import throw_away_postgres
from benchmarks.table import header, row
from benchmarks.wrk import Load

MINUTES, EVERY = 30, 5
CLIENTS, PAUSE_MS, NEW_ITEMS_A_MINUTE, ITEM_MINUTES = 4, 80, 200, 3


def megabytes_stored(database: Database) -> float:
    size = "SELECT pg_database_size(current_database())"
    if database.is_sqlite:
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    with database.read() as connection:
        return connection.exec_driver_sql(size).scalar_one() / 2**20


def soak(name: str, url: str, folder: Path) -> list[list[object]]:
    load_log(url, folder)
    rows: list[list[object]] = []
    with site(url) as live, closing(Database(url)) as database:
        api, films = psutil.Process(live.service.process.pid), live.item_ids[:]
        for start in range(0, MINUTES, EVERY):
            call(live.service.client, "POST", "/refit")
            cpu_before = sum(api.cpu_times()[:2])
            loads = [one_minute(live, films, start + minute) for minute in range(EVERY)]
            n_pairs = 60 * sum(load.per_second for load in loads)
            cpu_ms = 1000 * (sum(api.cpu_times()[:2]) - cpu_before) / n_pairs
            p99_ms = median(load.p99_ms for load in loads)
            with database.read() as connection:
                generation = job_state(connection, "returns").generation
            events = call(live.service.client, "GET", "/status")["events"]
            worker = max(child.memory_info().rss for child in api.children())
            sizes = api.memory_info().rss >> 20, worker >> 20, round(megabytes_stored(database))
            costs = f"{cpu_ms:.1f}", f"{p99_ms:.0f}"
            rows.append([name, start + EVERY, f"{events:,}", generation, *sizes, *costs])
    return rows


def one_minute(live: Site, films: list[str], minute: int) -> Load:
    new = [f"new-{minute}-{n}" for n in range(NEW_ITEMS_A_MINUTE)]
    fields = {"categories": ["Drama"], "expires_at": time.time() + 60 * ITEM_MINUTES}
    items = [{"item_id": item_id, "title": item_id} | fields for item_id in new]
    call(live.service.client, "POST", "/items", json=items)
    live.item_ids[:] = films + 10 * new
    return live.load(CLIENTS, 60, pause_ms=PAUSE_MS)


def run(options: Namespace) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        throw_away_postgres() as postgres,
        ThreadPoolExecutor() as threads,
    ):
        urls = {"SQLite": f"sqlite:///{scratch}/a.db", "PostgreSQL": postgres.new_database()}
        folder = options.data / "movietweetings"
        soaks = [threads.submit(soak, name, url, folder) for name, url in urls.items()]
        sizes, costs = ("API, MB", "worker", "stored"), ("API's CPU a pair, ms", "p99")
        header("database", "minute", "events", "generation", *sizes, *costs)
        for one in soaks:
            for cells in one.result():
                row(*cells)
