"""What the default list buys with its hit budget, in worlds where the truth is known."""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from app.analysis.evaluation.fitting import Fitted
from app.recommend.defaults import ListDefaults
from app.recommend.pipeline import make_lists
from app.recommend.request import ListRequest
from app.simulation.corpus import corpus_of
from benchmarks.simulated import simulate
from benchmarks.table import header, row

CASES, SEEDS = (("bait", 2_000, 160), ("paper", 1, 64_000), ("paper", 200, 500)), 3
REQUESTS = ListRequest(objective="next"), ListRequest(), ListRequest(objective="utility")


def measure(name: str, n_users: int, n_visits: int, seed: int) -> Iterator[tuple[float, float]]:
    """For each request: the true utility of the top 10, and their true chance of being picked."""
    world, visits = simulate(name, n_users, n_visits, seed)
    fitted, users = Fitted.of(corpus_of(world, visits)), visits.user_keys
    chances = softmax(world.attraction[users] @ world.item_vectors.T, axis=1)
    for request in REQUESTS:
        made = make_lists(
            fitted.published, fitted.users(users), request, ListDefaults(), visits.newest
        )
        lists = np.array([[int(item["item_id"]) for item in one.items] for one in made])
        yield world.list_utility(users, lists).mean(), np.take_along_axis(chances, lists, 1).mean()


def run(options: Namespace) -> None:
    header("world", "users × visits", "next", "default", "utility", "default's hits over next's")
    for case in CASES:
        runs = [list(measure(*case, options.seed + seed)) for seed in range(SEEDS)]
        utilities, hits = np.mean(runs, axis=0).T
        row(
            case[0],
            f"{case[1]:,} × {case[2]:,}",
            *(f"{one:.3f}" for one in utilities),
            f"{hits[1] / hits[0]:.3f}",
        )
