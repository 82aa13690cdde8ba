"""A generation on a local Dask cluster of one and two workers, and with a worker killed."""

import os
import signal
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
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
ROUNDS = {"pooled": 3, "paper": 1}  # by estimator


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
    """Medians, taken by turns, since the machine's pace drifts."""
    timed = partial(generation, database, estimator)
    with local_cluster(1) as (one, _), local_cluster(2) as (two, pid):
        for address in (one, two):
            generation(database, "pooled", address)  # as on workers that have been up a while
        rounds = [[timed(), timed(one), timed(two)] for _ in range(ROUNDS[estimator])]
        killed = timed(two, victim=pid)
    timings = [*chain(*rounds), killed]
    difference = max(np.abs(timing.vectors - timings[0].vectors).max() for timing in timings)
    seconds = np.array([[timing.seconds for timing in turns] for turns in rounds])
    medians, gain = np.median(seconds, axis=0), np.median(seconds[:, 1] / seconds[:, 2])
    cells = (f"{value:.0f} s" for value in (*medians, killed.seconds))
    return [*cells, f"{gain:.2f}×", f"{difference:.1g}"]


def run(options: Namespace) -> None:
    places = "one thread", "1 worker", "2 workers", "2, one killed"
    header("users", "estimator", *places, "2 against 1", "largest difference in a vector")
    with tempfile.TemporaryDirectory() as scratch, throw_away_postgres() as postgres:
        url = postgres.new_database()
        fitted_database(url, Path(scratch), USERS * EVENTS_A_USER, USERS, 10_000, options.seed)
        with closing(open_database(url)) as database:
            with database.write() as connection:  # or the server does it during a timing
                connection.exec_driver_sql("ANALYZE")
            for estimator in ROUNDS:
                row(f"{USERS:,}", estimator, *compare(database, estimator))
