"""What a site does: it sends a user's event, and then asks for their default list."""

import shutil
import tempfile
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import select

from app.cli.local import LocalService, local_service
from app.simulation.client import call
from app.store.database import Database
from app.store.tables import items, users
from benchmarks.logs import event_rows, import_log
from benchmarks.memory import run_measured
from benchmarks.postgres import throw_away_postgres
from benchmarks.table import header, row
from benchmarks.wrk import Load, bare_rate, pairs

CLIENTS, ROUNDS, SECONDS = 32, 3, 4
SHARED_EVENTS, SHARED_SHARE = 200_000, 0.05


@dataclass(frozen=True)
class Site:
    service: LocalService
    user_ids: list[str]
    item_ids: list[str]

    def load(self, clients: int = CLIENTS, seconds: int = SECONDS, **options: Any) -> Load:
        return pairs(self.service.url, self.user_ids, self.item_ids, clients, seconds, **options)

    def beside_bare(self, **options: Any) -> tuple[str, str]:
        """Medians, taken by turns, since the machine's pace drifts."""
        rounds = [(self.load(**options).per_second, bare_rate()) for _ in range(ROUNDS)]
        ours, bare = np.array(rounds).T
        return f"{np.median(ours):,.0f}", f"{np.median(ours / bare):.3f} of {np.median(bare):,.0f}"


def load_log(url: str, folder: Path) -> None:
    import_log(url, folder)
    run_measured(url, "refit")


@contextmanager
def site(url: str, *options: str, most_items: int = 20_000) -> Iterator[Site]:
    with closing(Database(url)) as database, database.read() as connection:
        user_ids = list(connection.scalars(select(users.c.user_id)))
        item_ids = list(connection.scalars(select(items.c.item_id).where(items.c.key < most_items)))
    with local_service(url, *options, log_level="error") as service:
        call(service.client, "GET", "/recommend/anyone")
        (ready := Site(service, user_ids, item_ids)).load(seconds=2)
        yield ready


def with_shared_id(live: Site, folder: Path) -> None:
    events = event_rows(folder)
    for start in range(0, SHARED_EVENTS, 10_000):
        rows = [
            events[n % len(events)] | {"user_id": "shared", "event_id": n}
            for n in range(start, start + 10_000)
        ]
        call(live.service.client, "POST", "/events", json=rows)
    call(live.service.client, "GET", "/recommend/shared")
    rounds = [
        [live.load(shared_share=share).per_second for share in (SHARED_SHARE, 0)]
        for _ in range(2 * ROUNDS + 1)
    ]
    shared, plain = np.array(rounds).T
    what = f"one in 20 from an id of {SHARED_EVENTS:,} events"
    row(what, f"{np.median(shared):,.0f}", f"{np.median(shared / plain):.2f}× without it")


def during_generation(url: str) -> None:
    """With the service's own worker, at half of the load that it can take."""
    with site(url, "--no-refit") as live:
        full = live.load().per_second
        # Each client rests between its requests, which take a few milliseconds more.
        pause_ms = round(1_000 * CLIENTS / full) - 8
        idle = live.load(seconds=10, pause_ms=pause_ms)
        with local_service(url, log_level="error") as beside:
            refit = threading.Thread(target=call, args=(beside.client, "POST", "/refit?wait=true"))
            refit.start()
            loads = []
            while refit.is_alive():
                loads.append(live.load(seconds=10, pause_ms=pause_ms))
            loads.append(live.load(seconds=2, pause_ms=pause_ms))
    p99, longest = max(one.p99_ms for one in loads[:-1]), max(one.longest_ms for one in loads)
    what = f"99th percentile at {idle.per_second / full:.0%} load, in a generation's worst 10 s"
    row(
        what,
        f"{p99:.0f} ms; longest {longest:.0f}",
        f"{p99 / idle.p99_ms:.1f}× {idle.p99_ms:.0f} ms",
    )


def run(options: Namespace) -> None:
    folder = options.data / "movietweetings"
    header("what", "pairs a second", "against a bare route")
    with tempfile.TemporaryDirectory() as scratch, throw_away_postgres() as postgres:
        load_log(url := f"sqlite:///{scratch}/log.db", folder)
        run_measured(url, "backup", f"{scratch}/clean.db")

        def fresh(name: str) -> str:
            """The load's own events lengthen histories, so each row starts from the log."""
            return f"sqlite:///{shutil.copy(f'{scratch}/clean.db', f'{scratch}/{name}.db')}"

        for clients in (CLIENTS, 8, 1):
            with site(fresh(f"clients-{clients}"), "--no-refit") as live:
                row(f"SQLite, {clients} at once", *live.beside_bare(clients=clients))
        with site(fresh("shared"), "--no-refit") as live:
            with_shared_id(live, folder)
        load_log(url := postgres.new_database(), folder)
        with site(url, "--no-refit") as live:
            row("PostgreSQL", *live.beside_bare())

        load_log(url := f"sqlite:///{scratch}/transformer.db", options.data / "foursquare")
        run_measured(url, "refit", "--model", "next")
        with site(url, "--no-refit") as live:
            is_used = call(live.service.client, "GET", "/status")["transformer"]["published"]
            row(f"Foursquare, transformer published: {is_used}", *live.beside_bare())
        during_generation(fresh("generation"))

        seconds, _ = run_measured(fresh("export"), "export", "recommendations", f"{scratch}/a.csv")
        rate = len({event["user_id"] for event in event_rows(folder)}) / seconds
        row("users exported a second", f"{rate:,.0f}", f"{rate / bare_rate():.3f}")
