"""system2 refit"""

import logging
import os
import time

from tqdm import tqdm

from app.commands.start import abandoning_threads, start, unwind_on_sigterm
from app.generation import from_arrays
from app.nextitem.trained import Trained
from app.refit.device import choose_device
from app.refit.fleet import Site, Threads
from app.refit.next import NextJob
from app.refit.returns import ReturnsJob
from app.refit.worker import holding
from app.store.generations import generation_arrays
from app.store.jobs import claim, job_state


@abandoning_threads()
def run(model: str) -> None:
    unwind_on_sigterm(exit_code=143)
    settings, database = start()
    logging.getLogger("app").setLevel(logging.WARNING)  # the progress bar says the rest
    site = Site(database, settings.visit_rules, choose_device(settings.device))
    job = (
        ReturnsJob(site, settings.estimator, Threads(site, os.cpu_count() or 1))
        if model == "returns"
        else NextJob(database, settings, site.device)
    )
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
        summary = f"Fitted {bar.n:,} users"
        if model == "next":
            verdict = from_arrays(Trained, generation_arrays(connection, state.generation)).verdict
            fate = "is published" if verdict.beats_quick else "is no better, so is not served"
            summary = (
                f"The transformer {fate}: hits@10 {verdict.hits:.3f} against "
                f"{verdict.quick_hits:.3f}, after {verdict.rounds} rounds"
            )
            if verdict.rounds == 0:
                summary = "There are too few events to train the transformer"
    print(f"{summary} ({time.monotonic() - started:.1f} s).", state.last_error or "")
