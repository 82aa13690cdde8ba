"""Real logs sent over HTTP to `system2 serve`, and fitted in the background."""

import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from app.cli.local import local_service
from app.simulation.client import call
from benchmarks.logs import event_rows, item_rows, log_folders
from benchmarks.memory import watching_memory
from benchmarks.postgres import throw_away_postgres
from benchmarks.table import header, row

BATCH, USERS_ASKED = 5_000, 200


def seconds_until(done: Callable[[], bool]) -> float:
    started = time.monotonic()
    while not done():
        time.sleep(0.05)
    return time.monotonic() - started


def measure(folder: Path, database_url: str) -> list[str]:
    items, events = item_rows(folder), event_rows(folder)
    users = list(dict.fromkeys(event["user_id"] for event in events))
    asked = users[:: max(len(users) // USERS_ASKED, 1)][:USERS_ASKED]
    with (
        local_service(database_url, log_level="error") as service,
        watching_memory(service.process.pid) as readings,
    ):
        client, started = service.client, time.monotonic()
        for path, rows in (("/items", items), ("/events", events)):
            for start in range(0, len(rows), BATCH):
                call(client, "POST", path, json=rows[start : start + BATCH])
        sending = time.monotonic() - started
        fitting = seconds_until(lambda: call(client, "GET", "/status")["pending_users"] == 0)
        refit = seconds_until(lambda: bool(call(client, "POST", "/refit?wait=true")))

        replies = [call(client, "GET", f"/recommend/{user}") for user in asked]
        personal = sum(reply["source"] == "personal" for reply in replies)
        distinct = {tuple(item["item_id"] for item in reply["items"]) for reply in replies}

        def visits_fitted() -> int:
            return call(client, "GET", f"/users/{asked[0]}")["model"]["visits"]

        before = visits_fitted()
        call(client, "POST", "/events", json={"user_id": asked[0], "item_id": events[0]["item_id"]})
        update = seconds_until(lambda: visits_fitted() > before)
        seconds_until(lambda: bool(call(client, "GET", "/status")["transformer"]))
        time.sleep(5)
    peaks, at_once = zip(*readings, strict=True)
    memory = (f"{value:,.0f} MB" for value in (max(peaks), max(at_once), at_once[-1]))
    seconds = (f"{value:.1f} s" for value in (sending, fitting, refit, update))
    return [*seconds, f"{personal}, {len(distinct)} of {len(asked)}", *memory]


def run(options: Namespace) -> None:
    header(
        "log", "database", "sent in", "all fitted after", "full refit", "new visit fitted after",
        "personal, distinct lists", "sum of peaks", "most at once", "at rest",
    )  # fmt: skip
    with tempfile.TemporaryDirectory() as scratch, throw_away_postgres() as postgres:
        for folder in log_folders(options.data):
            row(folder.name, "SQLite", *measure(folder, f"sqlite:///{scratch}/{folder.name}.db"))
            row(folder.name, "PostgreSQL", *measure(folder, postgres.new_database()))
