"""What a large catalogue costs: mostly unopened, turning over daily, or with long vectors."""

import sqlite3
import tempfile
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet

from app.cli.local import local_service
from app.simulation.client import call
from benchmarks.memory import run_measured
from benchmarks.synthetic import START, write_events, write_items
from benchmarks.table import header, row
from benchmarks.timing import median_ms

DAY = 86_400


def generation_megabytes(file: Path) -> float:
    with closing(sqlite3.connect(file)) as connection:
        return connection.execute("SELECT sum(length(data)) FROM artefacts").fetchone()[0] / 1e6


def mostly_unopened(folder: Path, seed: int) -> None:
    file, n_items = folder / "unopened.db", 200_000
    url = f"sqlite:///{file}"
    run_measured(
        url, "import", "items", write_items(folder / "items.parquet", n_items, False, seed)
    )
    run_measured(
        url, "import", "events", write_events(folder / "log.csv", 1_000, 100, n_items, seed)
    )
    for _ in range(3):  # the file keeps the room that two generations take while they change over
        run_measured(url, "refit")
    sizes = f"{generation_megabytes(file):.0f} MB; {file.stat().st_size / 1e6:.0f} MB"
    row(f"{n_items:,} described items, 1,000 events: a generation; the database", sizes)


def turning_over(folder: Path, seed: int) -> None:
    file, rng, n_items, sizes = folder / "news.db", np.random.default_rng(seed), 10_000, []
    url = f"sqlite:///{file}"
    with local_service(url, "--no-refit", log_level="error") as service:
        for day in range(20):
            morning = START + day * DAY
            items = [
                {"item_id": f"{day}-{n}", "title": f"Part {n % 500}", "expires_at": morning + DAY}
                for n in range(n_items)
            ]
            drawn = rng.integers([1_000, n_items, DAY], size=(10_000, 3)).tolist()
            events = [
                {"user_id": user, "item_id": f"{day}-{n}", "timestamp": morning + second}
                for user, n, second in drawn
            ]
            call(service.client, "POST", "/items", json=items)
            call(service.client, "POST", "/events", json=events)
            run_measured(url, "prune", "--before", morning - 2 * DAY)
            run_measured(url, "refit")
            sizes.append(generation_megabytes(file))
    found = "; ".join(f"{sizes[day - 1]:.1f} MB" for day in (1, 5, 20))
    row(
        f"{n_items:,} new items a day, three days of events kept: a generation on day 1; 5; 20",
        found,
    )


def long_vectors(folder: Path, seed: int) -> None:
    file, n_items, dimensions = folder / "vectors.db", 50_000, 1_536
    url, items = f"sqlite:///{file}", folder / "items.parquet"
    values = np.random.default_rng(seed).standard_normal(n_items * dimensions, np.float32)
    vectors = pyarrow.FixedSizeListArray.from_arrays(values, dimensions)
    table = pyarrow.table({"item_id": np.arange(n_items), "vector": vectors})
    pyarrow.parquet.write_table(table, items, row_group_size=2_000)
    run_measured(url, "import", "items", items)
    run_measured(
        url, "import", "events", write_events(folder / "log.csv", 50_000, 2_000, n_items, seed)
    )
    run_measured(url, "refit")
    row(
        f"{n_items:,} vectors of {dimensions:,}: a generation",
        f"{generation_megabytes(file):.0f} MB",
    )

    with (
        local_service(url, "--no-refit", log_level="error") as service,
        ThreadPoolExecutor() as pool,
    ):

        def open_and_ask(item_id: object) -> None:
            call(service.client, "POST", "/events", json={"user_id": 1, "item_id": item_id})
            call(service.client, "GET", "/recommend/1")

        known, new = median_ms(open_and_ask, 20), median_ms(lambda n: open_and_ask(f"new-{n}"), 20)
        row("an event and a list: on a known item; on a new one", f"{known:.0f} ms; {new:.0f} ms")
        refit = pool.submit(run_measured, url, "refit")
        waits: list[float] = []
        while not refit.done() or len(waits) % 50:
            waits.append(median_ms(lambda _: call(service.client, "GET", "/recommend/1"), 1))
            time.sleep(0.02)
        row("the longest list while a generation is built and switched on", f"{max(waits):,.0f} ms")


def run(options: Namespace) -> None:
    header("what", "found")
    for measure in (mostly_unopened, turning_over, long_vectors):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), options.seed)
