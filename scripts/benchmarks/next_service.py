"""What training the transformer costs, and how fast `next` answers for a class."""

import tempfile
import time
from argparse import Namespace

import numpy as np

from app.cli.local import local_service
from app.simulation.client import Trial, arrival_rows, call, post_catalogue, post_rows
from app.simulation.play import play
from benchmarks.memory import run_measured
from benchmarks.table import header, row

REQUESTS = 600


def run(options: Namespace) -> None:
    header("events", "items", "training", "peak memory", "answered by", "median", "99th percentile")
    for n_items in (300, 100_000):
        trial = Trial("classroom", 1_500, 280, n_items, options.seed)
        world, rng = trial.make_world()
        traffic = play(world, trial.days, rng)
        with tempfile.TemporaryDirectory() as scratch:
            url = f"sqlite:///{scratch}/next.db"
            with local_service(url, "--no-refit", log_level="warning") as service:
                client = service.client
                post_catalogue(client, trial, world)
                post_rows(client, "arrivals", arrival_rows(trial, traffic), quiet=True)
                run_measured(url, "refit")
                seconds, megabytes = run_measured(url, "refit", "--model", "next")

                # One class keeps reading, so every request finds a classmate's new event.
                waits = []
                for number in range(-30, REQUESTS):
                    item, (reader, asker) = rng.integers(n_items), rng.integers(30, size=2)
                    event = {"user_id": trial.user_id(reader), "item_id": trial.item_id(int(item))}
                    call(client, "POST", "/events", json=event)
                    started = time.monotonic()
                    reply = call(client, "GET", f"/recommend/{trial.user_id(asker)}?objective=next")
                    waits += [1000 * (time.monotonic() - started)] * (number >= 0)
        costs = f"{seconds:.0f} s", f"{megabytes:,.0f} MB"
        latencies = (f"{wait:.1f} ms" for wait in np.percentile(waits, [50, 99]))
        row(f"{len(traffic.items):,}", f"{n_items:,}", *costs, reply["model"], *latencies)
