"""A generation on a local Dask cluster of one and two workers, and with a worker killed."""

import os
import signal
import tempfile
import time
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from distributed import Client, LocalCluster

from app.arrays import Floats
from app.refit.device import choose_device
from app.refit.fleet import Cluster, Fleet, Site, Threads
from app.refit.returns import ReturnsJob
from app.refit.worker import holding
from app.serving.snapshot import Snapshot, refreshed
from app.settings import Settings
from app.store.database import Database
from app.store.dump import dump_fits
from app.store.jobs import claim
from app.store.migrate import open_database
from benchmarks.postgres import throw_away_postgres
from benchmarks.synthetic import fitted_database
from benchmarks.table import header, row

CASES = ((100_000, 20), (20_000, 400))  # users, events each


class Timing(NamedTuple):
    whole: float  # seconds
    fitting: float  # from when the shards have all they need until the last is stored
    vectors: Floats


def generation(database: Database, fleet: Fleet | None, victim: int | None = None) -> Timing:
    """In this process if there is no fleet. `victim` is killed after the first shard's fit."""
    settings, lease = Settings(), claim(database, "returns")
    assert lease is not None
    site = Site(database, settings.visit_rules, choose_device("cpu"))
    marks, victims = [], [victim] if victim else []

    def progress(stage: str, done: int, total: int) -> None:
        if stage == "fitting":
            marks.append(time.monotonic())
            if done and victims:
                os.kill(victims.pop(), signal.SIGKILL)

    job, started = ReturnsJob(site, settings.estimator, fleet or Threads(site, 1)), time.monotonic()
    with holding(lease):
        job.new_generation(lease, progress)
    seconds = time.monotonic() - started
    with database.read() as connection:
        snapshot = refreshed(Snapshot(), connection)
        assert snapshot.generation is not None
        stored = dump_fits(connection, snapshot.generation_id, None)
        vectors = [snapshot.generation.user_model(model)["vectors"] for _, model, _ in stored]
    return Timing(seconds, marks[-1] - marks[0], np.array(vectors))


def on_cluster(database: Database, url: str, n_workers: int, kill: bool = False) -> Timing:
    with (
        LocalCluster(
            n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as local,
        Client(local) as client,
    ):
        pids = list(client.run(_ready).values())
        fleet = Cluster(local.scheduler_address, url, Settings().visit_rules, "cpu")
        return generation(database, fleet, pids[0] if kill else None)


def _ready() -> int:
    """Running this makes a worker import torch, as one that has been up a while would have."""
    return os.getpid()


def run(options: Namespace) -> None:
    header(
        "users × events", "where", "whole generation", "fitting", "largest difference in a vector"
    )
    for n_users, each in CASES:
        with tempfile.TemporaryDirectory() as scratch, throw_away_postgres() as postgres:
            url = postgres.new_database()
            fitted_database(url, Path(scratch), n_users * each, n_users, 10_000, options.seed)
            with closing(open_database(url)) as database:
                timings = {
                    "one thread": (alone := generation(database, None)),
                    "1 worker": on_cluster(database, url, 1),
                    "2 workers": on_cluster(database, url, 2),
                    "2 workers, one killed": on_cluster(database, url, 2, kill=True),
                }
        for name, (whole, fitting, vectors) in timings.items():
            difference = f"{np.abs(vectors - alone.vectors).max():.1g}"
            row(f"{n_users:,} × {each}", name, f"{whole:.1f} s", f"{fitting:.1f} s", difference)
