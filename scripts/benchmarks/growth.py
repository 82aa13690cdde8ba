"""Everything else that users call, at one size and at ten times it."""

import subprocess
import tempfile
import time
from argparse import Namespace
from pathlib import Path

from app.cli.local import SYSTEM2, local_service
from benchmarks.memory import run_measured
from benchmarks.synthetic import write_events, write_items
from benchmarks.table import header, row
from benchmarks.timing import median_ms

PATHS = (
    "/similar/{}",
    "/sessions/{}",
    "/sessions/{}?by=content",
    "/users/{}",
    "/recommend/{}?objective=next",
    "/status",
)


def measure(folder: Path, size: int, seed: int) -> dict[str, float]:
    """In milliseconds, for `size` users and items and ten times as many events."""
    url = f"sqlite:///{folder}/{size}.db"
    commands = {
        "import items": (
            "import",
            "items",
            write_items(folder / "items.parquet", size, True, seed),
        ),
        "import events": (
            "import",
            "events",
            write_events(folder / "events.csv", 10 * size, size, size, seed),
        ),
        "refit": ("refit",),
        "export events": ("export", "events", folder / "out.csv"),
        "evaluate": ("evaluate",),
    }
    found = {name: 1000 * run_measured(url, *arguments)[0] for name, arguments in commands.items()}
    found["--help"] = median_ms(lambda _: subprocess.check_output([*SYSTEM2, "--help"]), 3)
    started = time.monotonic()
    with local_service(url, "--no-refit", log_level="error") as service:
        found["start-up"], client = 1000 * (time.monotonic() - started), service.client
        time.sleep(3)
        first_users = range(size // 100, size)  # typical ones, and none is asked for twice
        for number, path in enumerate(PATHS):
            found[path] = median_ms(
                lambda n, path=path, base=20 * number: client.get(
                    path.format(first_users[base + n])
                ).raise_for_status(),  # type: ignore[misc]
                9,
            )
        ranked = {"items": list(range(100))}
        found["/rank, 100 items"] = median_ms(
            lambda n: client.post("/rank", json=ranked | {"user_id": n}).raise_for_status(), 9
        )
    return found


def run(options: Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (measure(Path(scratch), size, options.seed) for size in (10_000, 100_000))
    header("ms", "10,000 users and items", "100,000", "growth")
    for name, usual in small.items():
        row(f"`{name}`", f"{usual:,.1f}", f"{large[name]:,.1f}", f"{large[name] / usual:.1f}×")
