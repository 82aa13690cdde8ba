"""Prometheus metrics. Counters add up over processes; gauges are read from the database."""

import os
import time
from contextlib import suppress
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import times
from app.serving.problems import CODES, find_problems
from app.store.database import UNAVAILABLE, Database
from app.store.jobs import job_state
from app.store.status import totals

_REGISTRY = CollectorRegistry()
LATENCY = Histogram(
    "system2_request_seconds",
    "Time to answer a request",
    ["route", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
    registry=_REGISTRY,
)
ROWS_STORED = Counter("system2_rows_stored", "Rows stored over HTTP", ["kind"], registry=_REGISTRY)
LISTS = Counter(
    "system2_lists", "Lists served, by what produced them", ["source"], registry=_REGISTRY
)
CALLS = Counter(
    "system2_segment_calls", "Calls to Segment's API", ["type", "outcome"], registry=_REGISTRY
)


# Finding a labelled metric takes longer than counting in it.
_latency, _lists, _rows = cache(LATENCY.labels), cache(LISTS.labels), cache(ROWS_STORED.labels)


def count_rows(kind: str, stored: int) -> None:
    _rows(kind).inc(stored)


def count_list(source: str) -> None:
    _lists(source).inc()


def count_call(kind: str, outcome: str) -> None:
    CALLS.labels(kind, outcome).inc()


class TimeRequests:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def timed_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "name", "other")
                _latency(route, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, timed_send)


def exposition(database: Database) -> bytes:
    counters = _REGISTRY
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(counters := CollectorRegistry())
    gauges: dict[str, tuple[str, float]] = {"system2_database_up": ("The database answers", 0)}
    problems: list[str] = []
    with suppress(*UNAVAILABLE):
        with database.read() as connection:
            counted, job = totals(connection), job_state(connection, "returns")
        found = {problem["code"] for problem in find_problems(database, counted)}
        problems = [
            "# HELP system2_problems /status has this problem\n# TYPE system2_problems gauge\n",
            *(f'system2_problems{{code="{code}"}} {int(code in found)}\n' for code in CODES),
        ]
        gauges = {
            "system2_database_up": ("The database answers", 1),
            "system2_users": ("Users stored", counted.users),
            "system2_events": ("Events stored", counted.events),
            "system2_pending_users": ("Users waiting for a fit", counted.pending_users),
            "system2_refit_failing": ("The last fit had an error", int(bool(job.last_error))),
        }
        if job.last_refit_at is not None:
            age = (times.now() - job.last_refit_at) / times.SECOND
            gauges["system2_refit_age_seconds"] = ("Time since a fit was last published", age)
    lines = (f"# HELP {n} {about}\n# TYPE {n} gauge\n{n} {v}\n" for n, (about, v) in gauges.items())
    return generate_latest(counters) + "".join([*lines, *problems]).encode()
