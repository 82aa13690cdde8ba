"""Large logs, written as files and imported as a user would."""

from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.csv
import pyarrow.parquet

from app.arrays import unit
from benchmarks.memory import run_measured

START, YEAR = 1_735_689_600, 365 * 86_400
TOPICS, DIMENSIONS = 20, 32


def write_items(file: Path, n_items: int, with_vectors: bool, seed: int) -> Path:
    rng, topics = np.random.default_rng(seed), np.arange(n_items) % TOPICS
    columns: dict[str, object] = {"item_id": np.arange(n_items), "categories": topics}
    columns["title"] = np.char.add("Part ", rng.integers(5_000, size=n_items).astype(str))
    if with_vectors:
        vectors = unit(
            rng.normal(size=(TOPICS, DIMENSIONS))[topics] + rng.normal(size=(n_items, DIMENSIONS))
        )
        columns["vector"] = pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSIONS)
    pyarrow.parquet.write_table(pyarrow.table(columns), file)
    return file


def write_events(file: Path, n_events: int, n_users: int, n_items: int, seed: int) -> Path:
    """In time order. Users differ in activity, come in bursts and mostly keep to one topic."""
    rng = np.random.default_rng(seed)
    users = (n_users * rng.random(n_events // 2) ** 1.5).astype(np.int64).repeat(2)
    seconds = START + rng.integers(YEAR, size=n_events // 2).repeat(2)
    seconds[1::2] += rng.exponential(20_000, n_events // 2).astype(np.int64)
    topics = np.where(
        rng.random(n_events) < 0.6, users % TOPICS, rng.integers(TOPICS, size=n_events)
    )
    items = (n_items // TOPICS * rng.random(n_events) ** 3).astype(np.int64) * TOPICS + topics
    order = np.argsort(seconds)
    table = {"user_id": users[order], "item_id": items[order], "timestamp": seconds[order]}
    pyarrow.csv.write_csv(pyarrow.table(table), file)
    return file


def fitted_database(
    url: str, folder: Path, n_events: int, n_users: int, n_items: int, seed: int
) -> None:
    run_measured(url, "import", "items", write_items(folder / "items.parquet", n_items, True, seed))
    run_measured(
        url,
        "import",
        "events",
        write_events(folder / "events.csv", n_events, n_users, n_items, seed),
    )
    run_measured(url, "refit")
