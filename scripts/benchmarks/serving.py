"""Lists alone under wrk, for each objective and route."""

import tempfile
from argparse import Namespace
from pathlib import Path

from app.cli.local import local_service
from benchmarks.synthetic import fitted_database
from benchmarks.table import header, row
from benchmarks.wrk import wrk

USERS = 2_000
QUERIES = ("", "?temperature=0.2&exclude_seen=true", "?objective=utility", "?objective=next")


def run(options: Namespace) -> None:
    header("what", "a second")
    with tempfile.TemporaryDirectory() as scratch:
        url = f"sqlite:///{scratch}/small.db"
        fitted_database(url, Path(scratch), 200_000, USERS, 10_000, options.seed)
        with local_service(url, "--no-refit", log_level="error") as service:
            for route, query in [*(("recommend", query) for query in QUERIES), ("similar", "")]:
                load = wrk(service.url, f'"GET", "/{route}/" .. (n * 7 % {USERS}) .. "{query}"')
                row(f"/{route}{query}", f"{load.per_second:,.0f}")
