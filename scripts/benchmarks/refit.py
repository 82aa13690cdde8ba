"""A whole `system2 refit` of a million visits, beside intensify's fit alone."""

import tempfile
import time
from argparse import Namespace
from contextlib import closing
from typing import Any

import numpy as np

from app import times
from app.models.device import choose_device
from app.models.returns.histories import Histories
from app.simulation.play import Traffic, days_for, play
from app.simulation.worlds import World, make_world
from app.store.ingest import record_arrivals
from app.store.items import upsert_items
from app.store.migrate import open_database
from benchmarks.fit import fit_intensify
from benchmarks.memory import run_measured
from benchmarks.table import header, row

ROUNDS = 3


def store(url: str, world: World, traffic: Traffic) -> None:
    items: list[Any] = [
        {"item_id": str(n), "vector": v} for n, v in enumerate(world.item_vectors.tolist())
    ]
    opened = np.split(traffic.items.astype(str), traffic.item_offsets[1:-1])
    arrivals: list[Any] = [
        {"user_id": str(user), "timestamp": int(day * times.DAY), "items": own.tolist()}
        for user, day, own in zip(
            traffic.users.tolist(), traffic.times.tolist(), opened, strict=True
        )
    ]
    with closing(open_database(url)) as database:
        database.apply(upsert_items, items)
        database.apply(record_arrivals, arrivals)


def _time_each(url: str, histories: Histories) -> list[float]:
    started = time.monotonic()
    fit_intensify(histories)
    peer = time.monotonic() - started
    return [peer, *(run_measured(url, "refit", estimator=name)[0] for name in ("paper", "pooled"))]


def run(options: Namespace) -> None:
    choose_device("cpu")
    header(
        "visits × users", "intensify", "`paper`", "`pooled`", "`paper`'s speed", "`pooled`'s time"
    )
    for visits, n_users in ((50, 20_000), (200, 5_000), (5_000, 200)):
        rng = np.random.default_rng(options.seed)
        world = make_world("paper", n_users, 1_000, rng)
        traffic = play(world, days_for(world, visits), rng)
        with tempfile.TemporaryDirectory() as scratch:
            store(url := f"sqlite:///{scratch}/log.db", world, traffic)
            histories = traffic.histories()
            rounds = [_time_each(url, histories) for _ in range(ROUNDS)]
        peer, paper, pooled = np.median(rounds, axis=0)
        seconds = (f"{own:.1f} s" for own in (peer, paper, pooled))
        row(f"{visits:,} × {n_users:,}", *seconds, f"{peer / paper:.2f}×", f"{pooled / paper:.2f}×")
