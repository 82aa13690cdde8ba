"""Measures the figures in docs/benchmarks.md. Needs the `benchmark` extra."""

import argparse
import importlib
from pathlib import Path

# Each names a module in scripts/benchmarks, and whether it reads real logs.
PARTS = {
    "fit": False,
    "serving": False,
    "ingest": False,
    "growth": False,
    "dashboard": False,
    "catalogue": False,
    "live": True,
    "million": True,
    "soak": True,
    "rules": False,
    "scale": False,
    "cluster": False,
    "worlds": False,
    "nulls": False,
    "exploration": False,
    "real_models": True,
    "default_list": True,
    "signals": True,
    "similar": True,
    "budget": False,
    "leave_one_out": True,
    "real_service": True,
    "devices": True,
    "experiments": True,
    "forecasts": True,
    "rotation": False,
    "recording": True,
    "classroom": False,
    "real_next": True,
    "next_service": False,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(PARTS)}")
    parser.add_argument(
        "--data", type=Path, help="a folder of logs, each a folder with events.csv.gz, items.csv.gz"
    )
    parser.add_argument(
        "--peers",
        type=Path,
        metavar="FOLDER",
        help="where splits for peers.py go, and its results lie",
    )
    parser.add_argument("--seed", type=int, default=100, help="the first seed")
    options = parser.parse_args()
    for part in options.parts or ["fit"]:
        if part not in PARTS or (PARTS[part] and options.data is None):
            parser.error(f"{part} needs --data" if part in PARTS else f"unknown part {part}")
        print(f"\n## {part}\n", flush=True)
        importlib.import_module(f"benchmarks.{part}").run(options)


if __name__ == "__main__":
    main()
