"""A generation on a local Dask cluster of one and two workers, and with a worker killed."""

import os
import signal
import tempfile
import time
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster

from app.refit.device import choose_device
from app.refit.returns import ReturnsJob
from app.refit.shards import Cluster, Fleet, ThisProcess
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


def generation(
    database: Database, fleet: Fleet | None, victim: int | None = None
) -> tuple[float, float, np.ndarray]:
    """Seconds in all, seconds fitting users, and their vectors. `victim` is killed part-way."""
    lease = claim(database, "returns")
    assert lease is not None
    started, marks, victims = time.monotonic(), {}, [victim] if victim else []

    class Timed:
        def fit(self, *arguments):  # type: ignore[no-untyped-def]
            marks["start"] = time.monotonic()
            for result in (fleet or ThisProcess()).fit(*arguments):
                yield result
                if victims:
                    os.kill(victims.pop(), signal.SIGKILL)
            marks["end"] = time.monotonic()

    job = ReturnsJob(database, Settings(), choose_device("cpu"), Timed())
    with holding(lease):
        job.new_generation(lease)
    seconds = time.monotonic() - started
    with database.read() as connection:
        snapshot = refreshed(Snapshot(), connection)
        assert snapshot.generation is not None
        stored = dump_fits(connection, snapshot.generation_id, None)
        vectors = np.array(
            [snapshot.generation.user_model(model)["vectors"] for _, model, _ in stored]
        )
    return seconds, marks["end"] - marks["start"], vectors


def on_cluster(
    database: Database, url: str, n_workers: int, kill: bool = False
) -> tuple[float, float, np.ndarray]:
    with (
        LocalCluster(
            n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as local,
        Client(local) as client,
    ):
        pids = list(client.run(_ready).values())
        return generation(
            database,
            Cluster(local.scheduler_address, url, Settings().visit_rules, "cpu"),
            pids[0] if kill else None,
        )


def _ready() -> int:
    """Running this makes a worker import torch, as one that has been up a while would have."""
    return os.getpid()


def run(options: Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch, throw_away_postgres() as postgres:
        url = postgres.new_database()
        fitted_database(url, Path(scratch), 2_000_000, 100_000, 10_000, options.seed)
        with closing(open_database(url)) as database:
            header("where", "whole generation", "fitting users", "largest difference in a vector")
            alone = generation(database, None)
            row("one process", f"{alone[0]:.1f} s", f"{alone[1]:.1f} s", "")
            for name, n_workers, kill in (
                ("1 worker", 1, False),
                ("2 workers", 2, False),
                ("2 workers, one killed", 2, True),
            ):
                whole, fitting, vectors = on_cluster(database, url, n_workers, kill)
                row(
                    name,
                    f"{whole:.1f} s",
                    f"{fitting:.1f} s",
                    f"{np.abs(vectors - alone[2]).max():.1g}",
                )
