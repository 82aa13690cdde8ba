"""POST /events beside the database's own driver, and beside a bare FastAPI route."""

import json
import sqlite3
import tempfile
from argparse import Namespace
from contextlib import closing
from typing import Any

import numpy as np
import psycopg

from app.cli.local import local_service
from benchmarks.postgres import throw_away_postgres
from benchmarks.synthetic import START
from benchmarks.table import header, row
from benchmarks.timing import median_ms
from benchmarks.wrk import bare_rate, wrk

BATCH, BATCHES, USERS, ITEMS = 1_000, 200, 2_000, 10_000
ONE_EVENT = (
    '"POST", "/events", {["Content-Type"] = "application/json"}, '
    f'\'{{"user_id": "u\' .. n % {USERS} .. \'", "item_id": "i\' .. n * 7 % {ITEMS} .. \'"}}\''
)

Batch = list[tuple[str, str, int]]


def driver_ms(url: str, batches: list[Batch]) -> float:
    connection: Any
    if url.startswith("sqlite"):
        connection, mark = sqlite3.connect(url.removeprefix("sqlite:///")), "?"
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    else:
        connection, mark = psycopg.connect(url), "%s"
    insert = f"INSERT INTO log VALUES ({mark}, {mark}, {mark}) ON CONFLICT DO NOTHING"

    def write(number: int) -> None:
        connection.cursor().executemany(insert, batches[number])
        connection.commit()

    with closing(connection):
        connection.execute("CREATE TABLE log (u TEXT, i TEXT, t BIGINT, UNIQUE (u, t, i))")
        return median_ms(write, len(batches))


def measure(name: str, url: str, plain_url: str, batches: list[Batch], bare: float) -> None:
    fields, headers = ("user_id", "item_id", "timestamp"), {"content-type": "application/json"}
    bodies = [
        json.dumps([dict(zip(fields, one, strict=True)) for one in batch]) for batch in batches
    ]
    with local_service(url, "--no-refit", log_level="error") as service:
        post = service.client.post
        ours = median_ms(
            lambda n: post("/events", content=bodies[n], headers=headers).raise_for_status(),
            len(bodies),
        )
        single = wrk(service.url, ONE_EVENT).per_second
    plain = driver_ms(plain_url, batches)
    rates = (f"{1000 * BATCH / ms:,.0f}" for ms in (ours, plain))
    row(f"{name}, {BATCH:,} a batch", *rates, f"{plain / ours:.2f}×")
    row(f"{name}, one a request", f"{single:,.0f}", f"{bare:,.0f}", f"{single / bare:.2f}×")


def run(options: Namespace) -> None:
    drawn = np.random.default_rng(options.seed).integers([USERS, ITEMS], size=(BATCHES, BATCH, 2))
    batches = [
        [(f"u{u}", f"i{i}", START + n * BATCH + k) for k, (u, i) in enumerate(batch)]
        for n, batch in enumerate(drawn.tolist())
    ]
    bare = bare_rate()
    header("events a second", "ours", "reference", "ratio")
    with tempfile.TemporaryDirectory() as scratch, throw_away_postgres() as postgres:
        measure(
            "SQLite", f"sqlite:///{scratch}/ours.db", f"sqlite:///{scratch}/plain.db", batches, bare
        )
        measure("PostgreSQL", postgres.new_database(), postgres.new_database(), batches, bare)
