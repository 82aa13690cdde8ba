"""Half an hour of the live loop on both databases at once, with items turning over."""

import tempfile
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil

from app.simulation.client import call
from app.store.database import Database
from app.store.jobs import job_state
from benchmarks.live import load_log, site
from benchmarks.postgres import throw_away_postgres
from benchmarks.table import header, row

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
        api, client = psutil.Process(live.service.process.pid), live.service.client
        films, loads = live.item_ids[:], []
        for minute in range(1, MINUTES + 1):
            new = [f"new-{minute}-{n}" for n in range(NEW_ITEMS_A_MINUTE)]
            fields = {"categories": ["Drama"], "expires_at": time.time() + 60 * ITEM_MINUTES}
            call(client, "POST", "/items", json=[{"item_id": i, "title": i} | fields for i in new])
            live.item_ids[:] = films + 10 * new
            if minute % EVERY == 1:
                call(client, "POST", "/refit")
            loads.append(live.load(CLIENTS, 60, pause_ms=PAUSE_MS))
            if minute % EVERY == 0:
                with database.read() as connection:
                    generation = job_state(connection, "returns").generation
                worker = max(child.memory_info().rss for child in api.children())
                p99s = sorted(load.p99_ms for load in loads[-EVERY:])
                rows.append(
                    [
                        *(
                            name,
                            minute,
                            f"{call(client, 'GET', '/status')['events']:,}",
                            generation,
                        ),
                        *(api.memory_info().rss >> 20, worker >> 20),
                        *(f"{megabytes_stored(database):.0f}", f"{p99s[EVERY // 2]:.0f}"),
                    ]
                )
    return rows


def run(options: Namespace) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        throw_away_postgres() as postgres,
        ThreadPoolExecutor() as threads,
    ):
        urls = {"SQLite": f"sqlite:///{scratch}/a.db", "PostgreSQL": postgres.new_database()}
        folder = options.data / "movietweetings"
        soaks = [threads.submit(soak, name, url, folder) for name, url in urls.items()]
        header(
            "database", "minute", "events", "generation", "API, MB", "worker", "stored", "p99, ms"
        )
        for one in soaks:
            for cells in one.result():
                row(*cells)
