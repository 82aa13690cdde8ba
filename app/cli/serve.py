"""system2 serve"""

import logging
import multiprocessing
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import uvicorn

from app import cli
from app.cli.start import (
    collect_garbage_seldom,
    lower_priority,
    start,
    stop_with_parent,
    unwind_on_sigterm,
)
from app.data.filters.syntax import parser
from app.errors import OperatorError
from app.models.device import check_device, use_one_blas_thread
from app.results.experiments import follow_setting
from app.serving.service import Service
from app.store.status import report_in
from app.web.access import is_loopback
from app.web.connections import IDLE_SECONDS, TimedConnection

if TYPE_CHECKING:
    from fastapi import FastAPI

RESTART_SECONDS, STOP_SECONDS = 2, 10


def run(host: str, port: int, workers: int, no_refit: bool) -> None:
    unwind_on_sigterm()
    settings, database = start()
    settings.check_keys()
    if not settings.api_keys and not is_loopback(host):
        raise OperatorError(
            f"set SYSTEM2_API_KEY to listen on {host}; without a key, use 127.0.0.1"
        )
    if not no_refit:
        check_device(settings.device)  # or the worker would fail over and over
    _check_port(host, port)  # or a `serve` that cannot start would change a running one's settings
    settings.store_recipe(database)
    settings.store_list_defaults(database)
    follow_setting(database, settings.experiment)
    if not no_refit:
        report_in(database)  # for the worker, which takes seconds to start
    database.close()

    with ExitStack() as stack:
        if workers > 1:
            folder = tempfile.TemporaryDirectory(prefix="system2-metrics-")
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(folder)
        if not no_refit:
            stack.enter_context(_refit_worker())
        # The access log would hold user ids, which an erasure could not reach.
        uvicorn.run(
            f"{__name__}:api",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            http=TimedConnection,
            ws="none",
            timeout_keep_alive=IDLE_SECONDS,
            access_log=False,
            log_config=None,
            log_level=settings.log_level,
            timeout_graceful_shutdown=STOP_SECONDS,
        )


def _check_port(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise OperatorError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def api() -> "FastAPI":
    """Runs in each API process."""
    from app.web.application import create_app  # once the folder for metrics has been chosen

    stop_with_parent()
    use_one_blas_thread()
    sys.setswitchinterval(0.0005)  # or each request could wait 5 ms behind a writing thread
    settings, database = start()
    app = create_app(
        Service(database, settings.list_defaults()), settings.api_keys, settings.write_keys
    )
    parser()  # or the first filter would wait for it
    collect_garbage_seldom()
    return app


def _work_quietly() -> None:
    lower_priority()  # requests come first
    # The recipe was stored when the service started, and may have been changed since.
    cli.run_command("worker", scheduler=None, heartbeat=None, stores_recipe=False)


@contextmanager
def _refit_worker() -> Iterator[None]:
    """Keep a worker process running beside the API, and start another if it dies."""
    stopping = threading.Event()

    def supervise() -> None:
        while not stopping.is_set():
            worker = multiprocessing.get_context("spawn").Process(target=_work_quietly)
            worker.start()
            while worker.is_alive() and not stopping.wait(0.2):
                pass
            if not stopping.wait(RESTART_SECONDS):
                logging.getLogger(__name__).error(
                    "worker died", extra={"exit_code": worker.exitcode}
                )
            worker.terminate()
            worker.join(STOP_SECONDS)
            worker.kill()

    supervisor = threading.Thread(target=supervise)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()
