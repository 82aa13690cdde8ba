"""What every command does first."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from app.cli.logs import set_up_logging
from app.cli.settings import Settings, load_settings
from app.errors import INTERRUPTED
from app.store.database import Database, passwords_in
from app.store.migrate import open_database


def start() -> tuple[Settings, Database]:
    settings = load_settings()
    url = settings.database_url.get_secret_value()
    set_up_logging(settings.log_level, settings.api_keys + passwords_in(url))
    return settings, open_database(url)


def unwind_on_sigterm(exit_code: int = 0) -> None:
    """Run `finally` blocks when told to stop, and stop too if the parent process is killed."""

    def unwind(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one would interrupt the clean-up
        sys.exit(exit_code)

    signal.signal(signal.SIGTERM, unwind)
    stop_with_parent()


@contextmanager
def abandoning_threads() -> Iterator[None]:
    """When told to stop, leave as soon as the block has unwound. Python would wait for any task
    that is still running on a thread, which may take minutes.
    """
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as stop:
        os._exit(getattr(stop, "code", INTERRUPTED))


def lower_priority() -> None:
    if hasattr(os, "nice"):
        os.nice(9)


def stop_with_parent() -> None:
    parent = multiprocessing.parent_process()

    def watch() -> None:
        if parent is not None:
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def collect_garbage_seldom() -> None:
    """Each full collection would walk all of the libraries' objects, while every list waits."""
    gc.freeze()
    gc.set_threshold(20_000)
