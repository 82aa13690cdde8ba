"""A generation on a local Dask cluster of one and two workers, and with a worker killed."""

import os
import signal
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from distributed import Client, LocalCluster

from app import times
from app.arrays import Floats
from app.models.returns.user_model import UserModels
from app.store.database import Database
from app.store.fits import active_users, read_fits
from app.store.jobs import claim
from app.store.migrate import open_database
from app.store.settings import store_values
from app.store.snapshot import Snapshot, refreshed
from app.worker.executors import dask_cluster, threads
from app.worker.loop import holding
from app.worker.returns import ReturnsJob
from benchmarks.postgres import throw_away_postgres
from benchmarks.synthetic import fitted_database
from benchmarks.table import header, row

USERS, EVENTS_A_USER = 100_000, 20


class Timing(NamedTuple):
    seconds: float  # until the generation was being served
    vectors: Floats


def generation(
    database: Database, estimator: str, address: str | None = None, victim: int | None = None
) -> Timing:
    """On one thread if no scheduler is named. `victim` is killed after the first shard's fit."""
    with database.write() as connection:
        store_values(connection, "recipe", {"estimator": estimator})
    open_executor = partial(dask_cluster, address) if address else partial(threads, 1)
    job, victims = ReturnsJob(database, "cpu", open_executor), [victim] if victim else []

    def progress(stage: str, done: int, total: int) -> None:
        if stage == "fitting" and done and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    started, lease = times.now(), claim(database, "returns")
    assert lease is not None
    with holding(lease):
        job.new_generation(lease, progress)
    assert not victims
    with database.read() as connection:
        snapshot = refreshed(Snapshot(), connection)
        assert snapshot.generation
        fits = read_fits(connection, snapshot.generation.id, active_users(connection).keys.tolist())
        stored = [fit.model for fit in sorted(fits) if fit.model]
    models = UserModels.from_bytes(stored, snapshot.catalogue.vectors.dimensions)
    return Timing((snapshot.generation.published_at - started) / times.SECOND, models.vectors)


@contextmanager
def local_cluster(n_workers: int) -> Iterator[tuple[str, int]]:
    """Its address, and the process id of one of its workers."""
    with (
        LocalCluster(
            n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as local,
        Client(local) as client,
    ):
        pid, *_ = client.run(os.getpid).values()
        yield local.scheduler_address, pid


def compare(database: Database, estimator: str) -> list[str]:
    timings = [alone := generation(database, estimator)]
    for n_workers in (1, 2):
        with local_cluster(n_workers) as (address, pid):
            generation(database, "pooled", address)  # as on workers that have been up a while
            timings.append(generation(database, estimator, address))
            if n_workers == 2:
                timings.append(generation(database, estimator, address, victim=pid))
    difference = max(np.abs(timing.vectors - alone.vectors).max() for timing in timings)
    gain = timings[1].seconds / timings[2].seconds
    return [*(f"{timing.seconds:.1f} s" for timing in timings), f"{gain:.2f}×", f"{difference:.1g}"]


def run(options: Namespace) -> None:
    places = "one thread", "1 worker", "2 workers", "2, one killed"
    header("users", "estimator", *places, "2 against 1", "largest difference in a vector")
    with tempfile.TemporaryDirectory() as scratch, throw_away_postgres() as postgres:
        url = postgres.new_database()
        fitted_database(url, Path(scratch), USERS * EVENTS_A_USER, USERS, 10_000, options.seed)
        with closing(open_database(url)) as database:
            with database.write() as connection:  # or the server does it during a timing
                connection.exec_driver_sql("ANALYZE")
            for estimator in ("pooled", "paper"):
                row(f"{USERS:,}", estimator, *compare(database, estimator))
