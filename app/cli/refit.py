"""system2 refit"""

import gc
import logging
import os
import time
from typing import TYPE_CHECKING

from tqdm import tqdm

from app.cli.start import abandoning_threads, start, unwind_on_sigterm
from app.generation import from_arrays
from app.models.device import check_device, choose_device
from app.models.transformer.model import Trained
from app.settings import Settings
from app.store.database import Database
from app.store.generations import generation_arrays
from app.store.jobs import claim, job_state
from app.worker.executors import Site, Threads
from app.worker.loop import holding
from app.worker.returns import ReturnsJob

if TYPE_CHECKING:
    from app.worker.training import NextJob


def _job(model: str, settings: Settings, database: Database) -> "ReturnsJob | NextJob":
    if model == "next":
        from app.worker.training import NextJob  # and with it torch, which the other job puts off

        return NextJob(database, settings, choose_device(settings.device))
    check_device(settings.device)  # or it would be recorded as the job's error
    site = Site(database, settings.visit_rules, settings.device)
    return ReturnsJob(site, settings.estimator, Threads(site, os.cpu_count() or 1))


@abandoning_threads()
def run(model: str) -> None:
    unwind_on_sigterm(exit_code=143)
    settings, database = start()
    logging.getLogger("app").setLevel(logging.WARNING)  # the progress bar says the rest
    job = _job(model, settings, database)
    started = time.monotonic()
    with tqdm(desc="waiting for the job", unit="") as bar:

        def progress(stage: str, done: int, total: int) -> None:
            bar.total, bar.n = total, done
            bar.set_description(stage)

        while (lease := claim(database, model)) is None:
            time.sleep(0.1)
        with holding(lease):
            job.new_generation(lease, progress)
    with database.read() as connection:
        state = job_state(connection, model)
        summary = f"Fitted {bar.n:,} users with the {settings.estimator} estimator"
        if model == "next":
            verdict = from_arrays(Trained, generation_arrays(connection, state.generation)).verdict
            fate = "is published" if verdict.beats_quick else "is no better, so is not served"
            summary = (
                f"The transformer {fate}: hits@10 {verdict.hits:.3f} against "
                f"{verdict.quick_hits:.3f}, after {verdict.rounds} rounds"
            )
            if verdict.rounds == 0:
                summary = "There are too few events to train the transformer"
    print(f"{summary} ({time.monotonic() - started:.1f} s). {state.last_error or ''}".rstrip())
    gc.freeze()  # or leaving would take a last walk over all of torch
