"""The closed loop, with a service of its own for each policy, so that none learns from another."""

import tempfile
from argparse import Namespace

from app.cli.local import local_service
from app.simulation.client import Trial, call
from app.simulation.loop import Policy, run_loop
from benchmarks.table import header, row

POLICIES = [
    *(Policy("utility", temperature) for temperature in (0, 0.1, 0.2, 0.4)),
    Policy("engagement"),
    Policy("utility_rate"),
]


def run(options: Namespace) -> None:
    header(
        "world",
        "users were shown",
        "utility a visit",
        "utility a day",
        "visits a day",
        "final top 10",
        "basis",
    )
    for world in ("bait", "opposed"):
        for policy in POLICIES:
            trial = Trial(world, users=500, days=180, items=1_000, seed=options.seed)
            with (
                tempfile.TemporaryDirectory() as scratch,
                local_service(f"sqlite:///{scratch}/loop.db", log_level="warning") as service,
            ):
                outcome = run_loop(service.client, trial, (policy,))[policy]
                basis = call(service.client, "GET", "/status")["evidence"]["basis"]
            figures = (
                outcome.utility_per_visit,
                outcome.utility_per_day,
                outcome.visits_per_day,
                outcome.final_list,
            )
            row(world, policy, *(f"{figure:.3f}" for figure in figures), basis)
