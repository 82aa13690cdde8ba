"""Plays synthetic users with known tastes against a running service, and scores what it learned."""

import argparse
import os
import sys
from pathlib import Path

import httpx

from app.cli import whole_number
from app.errors import OperatorError
from app.simulation.client import Trial, holds_real_data, run_trial
from app.simulation.loop import run_loop
from app.simulation.report import describe, describe_loop, plot, plot_loop
from app.simulation.worlds import WORLDS


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--url", default="http://127.0.0.1:8000", help="the service")
    parser.add_argument("--world", choices=WORLDS, default="bait", help="see docs/simulation.md")
    parser.add_argument("--users", type=whole_number(1, 100_000), default=500, help="how many")
    parser.add_argument("--days", type=whole_number(1, 20_000), default=180, help="up to today")
    parser.add_argument("--items", type=whole_number(1, 100_000), default=1_000, help="how many")
    parser.add_argument("--seed", type=whole_number(0, 2**32), default=0, help="of the world")
    parser.add_argument("--plot", type=Path, default=Path("traffic.png"), help="image to write")
    parser.add_argument("--closed-loop", action="store_true", help="users open what is recommended")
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
        if options.closed_loop:
            print(describe_loop(outcomes := run_loop(client, trial)))
            plot_loop(outcomes, options.plot)
        else:
            print(describe(findings := run_trial(client, trial)))
            plot(findings, options.plot)
    print(f"\nPlot written to {options.plot}")


if __name__ == "__main__":
    try:
        main()
    except OperatorError as error:
        sys.exit(f"generate_traffic: {error}")
