"""system2 worker"""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path

from app.commands.start import start, unwind_on_sigterm
from app.refit.device import choose_device
from app.refit.returns import ReturnsJob
from app.refit.worker import work_until
from app.store.database import UNAVAILABLE, Database
from app.store.jobs import job_state

HEARTBEAT_SECONDS = 5


def run(heartbeat: Path | None) -> None:
    unwind_on_sigterm()
    settings, database = start()
    device = choose_device(settings.device)
    logging.getLogger(__name__).info("worker started device=%s", device)
    if heartbeat:
        threading.Thread(target=_beat, args=(heartbeat, database), daemon=True).start()
    work_until(threading.Event(), database, ReturnsJob(database, settings, device))


def _beat(file: Path, database: Database) -> None:
    while True:
        with suppress(*UNAVAILABLE), database.read() as connection:
            job_state(connection, "returns")
            file.touch()
        time.sleep(HEARTBEAT_SECONDS)
