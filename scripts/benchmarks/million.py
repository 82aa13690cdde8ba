"""The live loop with a million items, and how near its lists are to those from every item."""

import tempfile
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow
import pyarrow.parquet

from app.models.ranker import pool
from app.recommend.defaults import ListDefaults
from app.serving.lists import recommend_in_bulk
from app.serving.requests import Asked
from app.serving.service import Service
from app.store.database import Database
from benchmarks.live import ROUNDS, load_log, site
from benchmarks.logs import item_rows
from benchmarks.memory import run_measured
from benchmarks.synthetic import fitted_database
from benchmarks.table import header, row

MILLION, USERS_COMPARED = 1_000_000, 200


def back_catalogue(file: Path, folder: Path, seed: int) -> Path:
    """Unopened items, with words of the log's own titles and its categories."""
    rng, real = np.random.default_rng(seed), item_rows(folder)
    words = np.array([word for item in real for word in item["title"].split()], object)
    count = MILLION - len(real)
    columns = {
        "item_id": [f"more-{n}" for n in range(count)],
        "title": list(map(" ".join, rng.choice(words, (count, 3)))),
        "categories": [
            real[n].get("categories") or [] for n in rng.integers(len(real), size=count)
        ],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), file)
    return file


def overlap(url: str, user_ids: list[str]) -> float:
    def top_tens() -> list[set[str]]:
        with closing(Database(url)) as database:
            service, asked = (
                Service(database, ListDefaults()),
                {"exclude_seen": True, "record": False},
            )
            replies = [recommend_in_bulk(service, [one], Asked(asked))[0] for one in user_ids]
        return [{item["item_id"] for item in reply["items"]} for reply in replies]

    served = top_tens()
    with patch.object(pool, "MOST_WHOLE", MILLION + 1):
        exact = top_tens()
    return float(np.mean([len(a & b) / len(b) for a, b in zip(served, exact, strict=True)]))


def compare(name: str, small_url: str, large_url: str) -> None:
    with (
        site(small_url, "--no-refit") as small,
        site(large_url, "--no-refit", most_items=12_000) as large,
    ):
        rounds = [[one.load().per_second for one in (small, large)] for _ in range(ROUNDS)]
    few, many = np.array(rounds).T
    shared = overlap(large_url, large.user_ids[:: len(large.user_ids) // USERS_COMPARED])
    row(
        name,
        *(f"{np.median(one):,.0f}" for one in (few, many)),
        f"{np.median(many / few):.2f}×",
        f"{shared:.3f}",
    )


def run(options: Namespace) -> None:
    header("log", "pairs a second, 12,000 items", "1,000,000", "ratio", "overlap with the exact 10")
    folder = options.data / "movietweetings"
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (f"sqlite:///{scratch}/{name}.db" for name in ("films", "more-films"))
        load_log(small, folder)
        run_measured(small, "backup", f"{scratch}/more-films.db")
        more = back_catalogue(Path(scratch, "more.parquet"), folder, options.seed)
        run_measured(large, "import", "items", more)
        run_measured(large, "refit")
        compare("MovieTweetings, with a back catalogue", small, large)

        small, large = (f"sqlite:///{scratch}/{name}.db" for name in ("topics", "more-topics"))
        for url, n_items in ((small, 12_000), (large, MILLION)):
            fitted_database(url, Path(scratch), 200_000, 20_000, n_items, options.seed)
        compare("synthetic, with vectors and no hits", small, large)
