"""How often `basis` is `returns` where content has no effect."""

from argparse import Namespace

from benchmarks.simulated import TRAPS, estimate, simulate
from benchmarks.table import header, row

SMALL_USERS, VISITS = (3, 10, 30, 100, 200), 100


def run(options: Namespace) -> None:
    header("world", "claims in 100 runs of 3 to 200 users", "in 3 runs of 2,000 users")
    for name in ("null", "drift", *TRAPS):
        claims = [
            estimate(*simulate(name, users, VISITS, options.seed + seed)).claimed
            for seed, users in enumerate(SMALL_USERS * 20 + (2_000,) * 3)
        ]
        row(name, sum(claims[:100]), sum(claims[100:]))
