"""How well each estimator ranks in worlds where the truth is known. Means over five seeds."""

from argparse import Namespace
from dataclasses import astuple

import numpy as np

from benchmarks.simulated import estimate, simulate
from benchmarks.table import header, row

CASES = [
    *[
        ("bait", users, visits)
        for users, visits in ((2_000, 160), (2_000, 40), (500, 40), (100, 160))
    ],
    ("opposed", 1_000, 100),
    *[
        (name, users, 66)
        for name in ("unrelated", "null", "drift")
        for users in (3, 30, 300, 2_000)
    ],
    ("drift", 2_000, 160),
    ("paper", 1, 64_000),
]


def run(options: Namespace) -> None:
    header(
        "world",
        "users × visits",
        "taste",
        "pooled",
        "gain",
        "worst seed",
        "paper",
        "claims",
        "error stated / true",
    )
    for name, users, visits in CASES:
        runs = [simulate(name, users, visits, options.seed + seed) for seed in range(5)]
        results = np.array([astuple(estimate(*one)) for one in runs], float)
        score, taste, claimed, stated, true = results.mean(axis=0)
        paper = np.mean([estimate(*one, pooled=False).score for one in runs])
        worst = (results[:, 0] - results[:, 1]).min()
        row(
            name,
            f"{users:,} × {visits:,}",
            *(
                f"{taste:.3f}",
                f"{score:.3f}",
                f"{score - taste:+.3f}",
                f"{worst:+.3f}",
                f"{paper:.3f}",
            ),
            f"{claimed * 5:.0f} of 5",
            f"{stated:.2f} / {true:.2f}",
        )
