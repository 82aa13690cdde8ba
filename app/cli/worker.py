"""system2 worker"""

import logging
import multiprocessing
import os
import threading
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from app import times
from app.cli.start import abandoning_threads, lower_priority, start, unwind_on_sigterm
from app.errors import OperatorError
from app.models.device import choose_device
from app.store.database import UNAVAILABLE, Database
from app.store.jobs import job_state
from app.worker.executors import Cluster, Fleet, Site, Threads
from app.worker.loop import work_once, work_until
from app.worker.returns import ReturnsJob
from app.worker.schedule import training_is_due
from app.worker.training import NextJob

HEARTBEAT_SECONDS, POLL_SECONDS, RETRY_SECONDS = 5, 1, 20


@abandoning_threads()
def run(scheduler: str | None, heartbeat: Path | None) -> None:
    unwind_on_sigterm()
    settings, database = start()
    site = Site(database, settings.visit_rules, settings.device)
    device = site.device  # a missing one fails here
    fleet: Fleet = Threads(site, max((os.cpu_count() or 1) - 1, 1))  # one core is left for the API
    if scheduler:
        if find_spec("distributed") is None:
            raise OperatorError("--scheduler needs Dask: install the `dask` extra")
        if database.is_sqlite:
            raise OperatorError("--scheduler needs PostgreSQL, which the cluster's workers read")
        url = settings.database_url.get_secret_value()
        fleet = Cluster(scheduler, url, settings.visit_rules, settings.device)
    logging.getLogger(__name__).info("worker started", extra={"device": device})
    if heartbeat:
        threading.Thread(target=_beat, args=(heartbeat, database), daemon=True).start()
    threading.Thread(target=_start_trainings, args=(database,), daemon=True).start()
    work_until(threading.Event(), database, ReturnsJob(site, settings.estimator, fleet))


def _train() -> None:
    unwind_on_sigterm()
    lower_priority()
    settings, database = start()
    work_once(database, NextJob(database, settings, choose_device(settings.device)))


def _start_trainings(database: Database) -> None:
    """Each training has a process of its own, so it holds up no fit and its memory is returned."""
    while True:
        with suppress(*UNAVAILABLE):
            with database.read() as connection:
                due = not job_state(connection, "next").held and training_is_due(
                    connection, times.now()
                )
            if due:
                training = multiprocessing.get_context("spawn").Process(target=_train, daemon=True)
                training.start()
                training.join()
                time.sleep(RETRY_SECONDS if training.exitcode else 0)
        time.sleep(POLL_SECONDS)


def _beat(file: Path, database: Database) -> None:
    while True:
        with suppress(*UNAVAILABLE), database.read() as connection:
            job_state(connection, "returns")
            file.touch()
        time.sleep(HEARTBEAT_SECONDS)
