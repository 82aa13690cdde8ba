"""What recording adds to the cost of a list: the API process's CPU time, with and without."""

import http.client
import tempfile
import time
from argparse import Namespace
from contextlib import closing
from urllib.parse import quote

import numpy as np
import psutil

from app.cli.local import local_service
from app.serving.recorder import FLUSH_SECONDS
from benchmarks.logs import event_rows, import_log
from benchmarks.memory import run_measured
from benchmarks.postgres import throw_away_postgres
from benchmarks.table import header, row

ROUNDS, LISTS = 16, 200


def cpu_ms_a_list(url: str, users: list[str], seed: int) -> tuple[float, float]:
    """Short rounds by turns, so that a drift in the machine's pace falls on both."""
    rng, costs = np.random.default_rng(seed), []
    with (
        local_service(url, "--no-refit", log_level="error") as service,
        closing(http.client.HTTPConnection(service.url.removeprefix("http://"))) as connection,
    ):
        process = psutil.Process(service.process.pid)
        for record in ("false", "true") * ROUNDS:
            started = sum(process.cpu_times()[:2])
            for user in rng.choice(users, LISTS):
                connection.request("GET", f"/recommend/{quote(user, safe='')}?record={record}")
                with connection.getresponse() as reply:
                    assert reply.read() and reply.status == 200
            time.sleep(1.2 * FLUSH_SECONDS)
            costs.append(1_000 * (sum(process.cpu_times()[:2]) - started) / LISTS)
    return float(np.mean(costs[2::2])), float(np.mean(costs[3::2]))


def run(options: Namespace) -> None:
    folder = options.data / "movietweetings"
    users = sorted({event["user_id"] for event in event_rows(folder)})
    header("database", "not recorded", "recorded", "recording's share")
    with tempfile.TemporaryDirectory() as scratch, throw_away_postgres() as postgres:
        urls = {"SQLite": f"sqlite:///{scratch}/a.db", "PostgreSQL": postgres.new_database()}
        for name, url in urls.items():
            import_log(url, folder)
            run_measured(url, "refit")
            plain, recorded = cpu_ms_a_list(url, users, options.seed)
            row(name, f"{plain:.2f} ms", f"{recorded:.2f} ms", f"{1 - plain / recorded:.1%}")
