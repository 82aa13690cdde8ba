"""system2 refit"""

import logging
import os
import time
from functools import partial

from app.cli.start import abandoning_threads, start, unwind_on_sigterm
from app.models.device import check_device
from app.models.transformer.blending import Verdict
from app.progress import progress_bar
from app.store.jobs import claim, job_state
from app.store.settings import stored_recipe
from app.worker.executors import threads
from app.worker.loop import holding
from app.worker.returns import ReturnsJob
from app.worker.training import TrainingJob


@abandoning_threads()
def run(model: str) -> None:
    unwind_on_sigterm(exit_code=143)
    settings, database = start()
    logging.getLogger("app").setLevel(logging.WARNING)  # the progress bar says the rest
    check_device(settings.device)  # or it would be recorded as the job's error
    settings.store_recipe(database)
    started = time.monotonic()
    with progress_bar("waiting for the job", unit="") as bar:

        def progress(stage: str, done: int, total: int) -> None:
            bar.total, bar.n = total, done
            bar.set_description(stage)

        while (lease := claim(database, model)) is None:
            time.sleep(0.1)
        with holding(lease):
            if model == "next":
                summary = _describe(TrainingJob(database, settings.device).train(lease, progress))
            else:
                job = ReturnsJob(database, settings.device, partial(threads, os.cpu_count() or 1))
                n_users = job.new_generation(lease, progress)
                progress("fitted", n_users, n_users)
                with database.read() as connection:
                    estimator = stored_recipe(connection).estimator
                summary = f"Fitted {n_users:,} users with the {estimator} estimator"
    with database.read() as connection:
        error = job_state(connection, model).last_error
    print(f"{summary} ({time.monotonic() - started:.1f} s). {error or ''}".rstrip())


def _describe(verdict: Verdict) -> str:
    if verdict.rounds == 0:
        return "There are too few events to train the transformer"
    fate = "is published" if verdict.beats_quick else "is no better, so is not served"
    return (
        f"The transformer {fate}: hits@10 {verdict.hits:.3f} against "
        f"{verdict.quick_hits:.3f}, after {verdict.rounds} rounds"
    )
