"""What every command does first."""

import logging
import multiprocessing
import os
import signal
import sys
import threading

from app.settings import Settings, load_settings
from app.store.database import Database
from app.store.migrate import open_database


def start() -> tuple[Settings, Database]:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s %(message)s")
    settings = load_settings()
    logging.getLogger("app").setLevel(settings.log_level.upper())
    return settings, open_database(settings.database_url.get_secret_value())


def unwind_on_sigterm() -> None:
    """Run `finally` blocks when told to stop, and stop too if the parent process is killed."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    stop_with_parent()


def lower_priority() -> None:
    if hasattr(os, "nice"):
        os.nice(5)


def stop_with_parent() -> None:
    parent = multiprocessing.parent_process()

    def watch() -> None:
        if parent is not None:
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
