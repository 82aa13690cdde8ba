"""system2 refit"""

import logging
import time

from tqdm import tqdm

from app.commands.start import start, unwind_on_sigterm
from app.generation import from_arrays
from app.nextitem.trained import Trained
from app.refit.device import choose_device
from app.refit.next import NextJob
from app.refit.returns import ReturnsJob
from app.refit.worker import holding
from app.store.generations import generation_arrays
from app.store.jobs import claim, job_state


def run(model: str) -> None:
    unwind_on_sigterm(exit_code=143)
    settings, database = start()
    logging.getLogger("app").setLevel(logging.WARNING)  # the progress bar says the rest
    kind = ReturnsJob if model == "returns" else NextJob
    job = kind(database, settings, choose_device(settings.device))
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
