"""system2 worker"""

import logging
import multiprocessing
import os
import threading
import time
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from app import times
from app.cli.start import abandoning_threads, lower_priority, start, unwind_on_sigterm
from app.errors import OperatorError
from app.models.device import choose_device
from app.results.experiments import tend_experiments
from app.results.lists import tend_lists
from app.store.database import UNAVAILABLE, Database
from app.store.jobs import job_state, record_failure
from app.store.status import report_in
from app.worker.executors import OpenExecutor, dask_cluster, threads
from app.worker.loop import work_once, work_until
from app.worker.returns import ReturnsJob
from app.worker.schedule import training_is_due
from app.worker.training import TrainingJob

HEARTBEAT_SECONDS, POLL_SECONDS, RETRY_SECONDS, TENDING_SECONDS = 5, 1, 20, 30

logger = logging.getLogger(__name__)


@abandoning_threads()
def run(scheduler: str | None, heartbeat: Path | None, stores_recipe: bool = True) -> None:
    unwind_on_sigterm()
    settings, database = start()
    device = choose_device(settings.device)  # a missing one fails here
    open_executor: OpenExecutor = partial(
        threads, max((os.cpu_count() or 1) - 1, 1)
    )  # one is the API's
    if scheduler:
        if find_spec("distributed") is None:
            raise OperatorError("--scheduler needs Dask: install the `dask` extra")
        if database.is_sqlite:
            raise OperatorError("--scheduler needs PostgreSQL, which the cluster's workers read")
        open_executor = partial(dask_cluster, scheduler)
    if stores_recipe:
        settings.store_recipe(database)
    logger.info("worker started", extra={"device": device})
    threading.Thread(target=_beat, args=(heartbeat, database), daemon=True).start()
    threading.Thread(target=_start_trainings, args=(database,), daemon=True).start()
    threading.Thread(target=_tend_results, args=(database,), daemon=True).start()
    work_until(threading.Event(), database, ReturnsJob(database, settings.device, open_executor))


def _train() -> None:
    unwind_on_sigterm()
    lower_priority()
    settings, database = start()
    work_once(database, TrainingJob(database, settings.device))


def _start_trainings(database: Database) -> None:
    while True:
        with suppress(*UNAVAILABLE):
            train_if_due(database)
        time.sleep(POLL_SECONDS)


def train_if_due(database: Database) -> None:
    """Each training has a process of its own, so it holds up no fit and its memory is returned."""
    with database.read() as connection:
        job = job_state(connection, "next")
        if job.held or not training_is_due(connection, times.now()):
            return
    training = multiprocessing.get_context("spawn").Process(target=_train, daemon=True)
    training.start()
    training.join()
    if training.exitcode and training.exitcode < 0:  # it had no time to record that itself
        error = (
            f"the training was killed by signal {-training.exitcode}, perhaps for lack of memory"
        )
        with database.write() as connection:
            record_failure(connection, "next", job.requested, error)
    elif training.exitcode:
        time.sleep(RETRY_SECONDS)


def _tend_results(database: Database) -> None:
    while True:
        for tend in (tend_lists, tend_experiments):
            try:
                tend(database)
            except UNAVAILABLE:
                continue
            except Exception:
                logger.exception("a report failed")
        time.sleep(TENDING_SECONDS)


def _beat(file: Path | None, database: Database) -> None:
    while True:
        with suppress(*UNAVAILABLE):
            report_in(database)
            if file:
                file.touch()
        time.sleep(HEARTBEAT_SECONDS)
