"""system2 refit"""

import logging
import time

from tqdm import tqdm

from app.commands.start import start, unwind_on_sigterm
from app.refit.device import choose_device
from app.refit.returns import ReturnsJob
from app.refit.worker import holding
from app.store.jobs import claim, job_state


def run(model: str) -> None:
    unwind_on_sigterm()
    settings, database = start()
    logging.getLogger("app").setLevel(logging.WARNING)  # the progress bar says the rest
    job = ReturnsJob(database, settings, choose_device(settings.device))
    started = time.monotonic()
    with tqdm(desc="waiting for the job", unit=" users") as bar:

        def progress(stage: str, done: int, total: int) -> None:
            bar.total, bar.n = total, done
            bar.set_description(stage)

        while (lease := claim(database, model)) is None:
            time.sleep(0.1)
        with holding(lease):
            job.new_generation(lease, progress)
    with database.read() as connection:
        warning = job_state(connection, model).last_error
    print(f"Fitted {bar.n:,} users in {time.monotonic() - started:.1f} s.", warning or "")
