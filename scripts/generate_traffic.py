"""Plays synthetic users with known tastes against a running service, and scores what it learned."""

import argparse
import os
import sys
from pathlib import Path

import httpx

from app.cli import whole_number
from app.errors import OperatorError
from app.traffic.client import Trial, holds_real_data, run_trial
from app.traffic.report import describe, plot
from app.traffic.worlds import WORLDS


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--url", default="http://127.0.0.1:8000", help="the service")
    parser.add_argument("--world", choices=WORLDS, default="bait", help="see docs/simulation.md")
    parser.add_argument("--users", type=whole_number(1, 100_000), default=12, help="how many")
    parser.add_argument("--days", type=whole_number(1, 20_000), default=12_000, help="up to today")
    parser.add_argument("--items", type=whole_number(1, 100_000), default=1_000, help="how many")
    parser.add_argument("--seed", type=whole_number(0, 2**32), default=0, help="of the world")
    parser.add_argument("--plot", type=Path, default=Path("traffic.png"), help="image to write")
    parser.add_argument("--force", action="store_true", help="even if the service holds other data")
    options = parser.parse_args()
    if not options.plot.absolute().parent.is_dir():
        parser.error(f"--plot: the folder {options.plot.parent} does not exist")

    key = os.environ.get("SYSTEM2_API_KEY", "").split(",")[0].strip()
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    trial = Trial(options.world, options.users, options.days, options.items, options.seed)
    with httpx.Client(base_url=options.url, headers=headers, timeout=None) as client:
        if not options.force and holds_real_data(client):
            raise OperatorError(
                "this service holds other data, and synthetic items would enter its lists: "
                "use an empty one, or pass --force"
            )
        findings = run_trial(client, trial)
    print(describe(findings))
    plot(findings, options.plot)
    print(f"\nPlot written to {options.plot}")


if __name__ == "__main__":
    try:
        main()
    except OperatorError as error:
        sys.exit(f"generate_traffic: {error}")
