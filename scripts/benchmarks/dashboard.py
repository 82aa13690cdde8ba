"""Every page with 100,000 users and items, with its charts, an experiment and recorded lists."""

import tempfile
import time
from argparse import Namespace
from contextlib import closing

import httpx
import numpy as np

from app import times
from app.cli.local import local_service
from app.results.experiments import tend_experiments
from app.results.lists import tend_lists
from app.simulation.client import call, post_rows
from app.simulation.magazine import Magazine
from app.simulation.play import play
from app.store.database import Database
from benchmarks.memory import run_measured
from benchmarks.postgres import throw_away_postgres
from benchmarks.table import header, row

SIZE, REGULARS, READ_ITEMS, DAYS = 100_000, 3_000, 1_000, 90
PAGES = (
    "/",
    "/dashboard/users",
    "/dashboard/users?order=active&page=2000",
    "/dashboard/users?order=drifting&search=a",
    "/dashboard/user?id=ada{}",
    "/dashboard/catalogue",
    "/dashboard/catalogue?search=history+part+{}",
    "/dashboard/catalogue?subject=categories",
    "/dashboard/item?id=science-{}",
    "/dashboard/scenario?name=home&user=ben{}&is_draft=1&filter=minutes<5",
    "/dashboard/experiments",
    "/dashboard/experiment?name=trial",
)


def fill(client: httpx.Client, seed: int) -> None:
    """The regulars let the log tell lasting from fleeting, so that there are charts to draw."""
    rng, start = np.random.default_rng(seed), times.now() - DAYS * times.DAY
    whole = Magazine.of(SIZE, SIZE, np.random.default_rng(seed))
    core = Magazine.of(REGULARS, READ_ITEMS, np.random.default_rng(seed))
    visits = core.arrivals(play(core.world, DAYS, rng), start, np.full(REGULARS, DAYS))
    events = [
        {"user_id": user_id, "item_id": item["item_id"], "timestamp": int(moment)}
        for user_id, item, moment in zip(
            whole.user_ids,
            whole.items,
            start + rng.integers(DAYS * times.DAY, size=SIZE),
            strict=True,
        )
    ]
    post_rows(client, "items", whole.items + core.items, quiet=True)
    post_rows(client, "arrivals", visits, quiet=True)
    post_rows(client, "events", events, quiet=True)
    call(client, "PUT", "/scenarios/home", json={"exclude_seen": True})
    arms = {"a": {}, "b": {"objective": "next"}}
    call(client, "POST", "/experiments", json={"name": "trial", "arms": arms})


def measure(url: str, scratch: str, seed: int) -> list[str]:
    with local_service(url, "--no-refit", log_level="error") as service:
        fill(service.client, seed)
    # Before the first fit, since its lists are quicker to make and are recorded all the same.
    run_measured(url, "export", "recommendations", f"{scratch}/lists.csv")
    run_measured(url, "refit")
    with closing(Database(url)) as database:  # as the worker does
        tend_lists(database)
        tend_experiments(database)
    cells = []
    with local_service(url, "--no-refit", log_level="error") as service:
        call(service.client, "GET", "/recommend/ada")
        assert call(service.client, "GET", "/report/items")["can_tell"]
        for path in PAGES:
            took = []
            for number in range(1, 6):
                started = time.perf_counter()
                service.client.get(path.format(number)).raise_for_status()
                took.append(1_000 * (time.perf_counter() - started))
            cells.append(f"{took[0]:.0f}; {np.median(took[1:]):.0f}")
    return cells


def run(options: Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch, throw_away_postgres() as postgres:
        urls = f"sqlite:///{scratch}/a.db", postgres.new_database()
        columns = [measure(url, scratch, options.seed) for url in urls]
    header("ms: the first time; later", "SQLite", "PostgreSQL")
    for cells in zip(PAGES, *columns, strict=True):
        row(*cells)
