"""Daily visitors in a closed loop, with and without earlier days' lists giving way."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from app import times
from app.analysis.evaluation.fitting import Fitted
from app.arrays import Floats
from app.data.users import UserState
from app.recommend.defaults import ListDefaults
from app.recommend.pipeline import Pipeline
from app.recommend.request import ListRequest
from app.simulation.corpus import corpus_of
from app.simulation.play import pick_probabilities, play
from app.simulation.worlds import make_world
from benchmarks.table import header, row

USERS, VISITORS, ITEMS, DAYS = 2_000, 600, 1_000, 21
TOP_OPEN_RATE = 0.05  # of the ten items that a user likes best
PATIENCES = {"never tire": 1.0, "lose a tenth a showing": 0.9, "lose a third": 0.67}


def opens(fitted: Fitted, user: UserState, rates: Floats, patience: float, rotates: bool) -> float:
    """The expected number, along one course that chance takes alike in every run."""
    rng, catalogue = np.random.default_rng(user.key), fitted.published.catalogue
    served, showings, total = list[bytes](), np.zeros(len(catalogue)), 0.0
    for day in range(1, DAYS + 1):
        now = fitted.corpus.now + day * times.DAY
        earlier = list(enumerate(reversed(served[-14:]), 1)) if rotates else []
        pipeline = Pipeline(fitted.published, ListDefaults(), now)
        [made] = pipeline.page(
            replace(user, earlier_lists=earlier), [ListRequest(exclude_seen=True)]
        )
        keys = catalogue.keys_of([item["item_id"] for item in made.items])
        chances = rates[keys] * patience ** showings[keys]
        total += chances.sum()
        showings[keys] += 1
        served.append(keys.astype("<i4").tobytes())
        opened = keys[rng.random(len(catalogue))[keys] < chances]
        user = replace(user, history=user.history.followed_by(opened, now))
    return total


def run(options: Namespace) -> None:
    rng = np.random.default_rng(options.seed)
    world = make_world("bait", USERS, ITEMS, rng)
    fitted = Fitted.of(corpus_of(world, play(world, 60, rng).visits()))
    users, picks = (
        fitted.users(fitted.corpus.log.visits.user_keys[:VISITORS]),
        pick_probabilities(world),
    )
    rates = (TOP_OPEN_RATE * picks / np.sort(picks)[:, -10:].mean(axis=1, keepdims=True)).clip(
        max=1
    )
    header("users", f"opens in {DAYS} days: fixed lists", "giving way", "ratio")
    for name, patience in PATIENCES.items():
        fixed, rotated = (
            np.mean([opens(fitted, user, rates[user.key], patience, flag) for user in users])
            for flag in (False, True)
        )
        row(name, f"{fixed:.2f}", f"{rotated:.2f}", f"{rotated / fixed:.3f}×")
