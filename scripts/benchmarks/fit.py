"""The `paper` fit beside the intensify package, on the same visits and one thread each."""

import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from intensify import Hawkes, SumExponentialKernel  # type: ignore[attr-defined, unused-ignore]

from app.arrays import offsets_of
from app.models.device import choose_device
from app.models.returns.histories import Histories
from app.models.returns.likelihood import log_likelihood
from app.models.returns.paper import fit_paper
from app.simulation.play import days_for, play
from app.simulation.worlds import make_world
from benchmarks.convergence import polished_log_likelihood
from benchmarks.table import header, row

CASES = ((50, 2_000), (200, 1_000), (5_000, 80), (200_000, 3))  # visits each, users
USERS_POLISHED, VISITS_POLISHED = 60, 20_000


def exact_histories(visits: int, n_users: int, seed: int) -> Histories:
    """Users of the paper's world, each observed until their `visits`-th visit."""
    rng = np.random.default_rng(seed)
    world = make_world("paper", n_users, 1_000, rng)
    longer = play(world, days_for(world, 1.05 * visits + 12 * visits**0.5), rng).histories()
    assert longer.counts.min() >= visits
    kept = (longer.offsets[:-1, None] + np.arange(visits)).ravel()
    times, offsets = longer.times[kept], offsets_of(np.full(n_users, visits))
    return Histories(offsets, times, longer.contents[kept], times[offsets[1:] - 1])


def fit_intensify(histories: Histories) -> None:
    with warnings.catch_warnings(action="ignore"):
        for start, stop in pairwise(histories.offsets):
            times = histories.times[start:stop] - histories.times[start]
            Hawkes(0.3, SumExponentialKernel([0.2, 0.2], [6.0, 0.6])).fit(times, T=times[-1])


def cpu_seconds(work: Callable[[], object]) -> float:
    """The median of three runs."""
    runs = []
    for _ in range(3):
        started = time.process_time()
        work()
        runs.append(time.process_time() - started)
    return float(np.median(runs))


def run(options: Namespace) -> None:
    cpu = choose_device("cpu")
    print("Thousands of visits per CPU-second; shortfalls in nats a visit.\n")
    header(
        "visits × users", "intensify", "ours", "ours, no vectors", "short of converged", "of SLSQP"
    )
    for visits, n_users in CASES:
        histories = exact_histories(visits, n_users, options.seed)
        bare = replace(histories, contents=histories.contents[:, :0])
        fits: list[Callable[[], object]] = [partial(fit_intensify, histories)]
        fits += [partial(fit_paper, log, cpu) for log in (histories, bare)]
        peer, *ours = (len(histories.times) / cpu_seconds(fit) / 1000 for fit in fits)

        fitted = fit_paper(histories, cpu)
        reached = log_likelihood(histories, fitted)
        converged = log_likelihood(histories, fit_paper(histories, cpu, tolerance=1e-8))
        some = np.arange(min(USERS_POLISHED, max(VISITS_POLISHED // visits, 1)))
        polished = polished_log_likelihood(histories.take(some), fitted.take(some))
        row(
            f"{visits:,} × {n_users:,}",
            f"{peer:,.0f}",
            *(f"{speed:,.0f} ({speed / peer:.1f}×)" for speed in ours),
            f"{(converged - reached).mean() / visits:.6f}",
            f"{(polished - reached[some]).mean() / visits:.6f}",
        )
