"""A closed loop: users open what the service recommends, and come back accordingly."""

from dataclasses import dataclass

import httpx
import numpy as np

from app import times
from app.arrays import Floats, Ints
from app.progress import progress_bar
from app.simulation.client import Trial, arrival_rows, call, post_catalogue, post_rows, top_ten
from app.simulation.play import Player
from app.simulation.worlds import World

ROUNDS, FREE_ROUNDS = 12, 2  # in the first few, users pick from the whole catalogue


@dataclass(frozen=True)
class Policy:
    objective: str
    temperature: float = 0

    def __str__(self) -> str:
        return self.objective + (f", temperature {self.temperature:g}" if self.temperature else "")


POLICIES = (Policy("utility"), Policy("utility", 0.2), Policy("engagement"), Policy("utility_rate"))


@dataclass(frozen=True)
class Outcome:
    """By round, from the first in which lists were followed."""

    visits: Ints
    utility: Floats  # the true utility of those visits, summed
    user_days: float  # in one round
    final_list: float  # the true utility of the top 10 by `utility` at the end

    @property
    def utility_per_visit(self) -> float:
        return float(self.utility.sum() / max(self.visits.sum(), 1))

    @property
    def visits_per_day(self) -> float:
        return float(self.visits.mean() / self.user_days)

    @property
    def utility_per_day(self) -> float:
        return float(self.utility.mean() / self.user_days)


def run_loop(
    client: httpx.Client, trial: Trial, policies: tuple[Policy, ...] = POLICIES
) -> dict[Policy, Outcome]:
    """Each policy is an arm with its own copy of every user, and all share the service."""
    world, rng = trial.make_world()
    post_catalogue(client, trial, world)
    assigned_at = (trial.first_day + trial.days * FREE_ROUNDS / ROUNDS) * (times.DAY / times.SECOND)
    members = [
        {"user_id": trial.user_id(user), "arm": str(policy), "assigned_at": assigned_at}
        for arm, policy in enumerate(policies)
        for user in _users_of(trial, arm)
    ]
    post_rows(client, "users", members, quiet=True)
    players = [Player(world, trial.days, stream) for stream in rng.spawn(len(policies))]
    rounds: list[list[tuple[int, float]]] = [[] for _ in policies]
    for number in progress_bar("closed loop", range(ROUNDS), unit=" rounds"):
        rows = []
        for arm, (policy, player) in enumerate(zip(policies, players, strict=True)):
            offers = _lists(client, trial, arm, policy, rng) if number >= FREE_ROUNDS else None
            traffic = player.advance(trial.days * (number + 1) / ROUNDS, offers)
            rows += arrival_rows(trial, traffic, first_user=_users_of(trial, arm)[0])
            rounds[arm].append(
                (len(traffic.users), world.utility(traffic.users, traffic.contents).sum())
            )
        post_rows(client, "arrivals", rows, quiet=True)
        call(client, "POST", "/refit", params={"wait": True})

    def outcome(arm: int) -> Outcome:
        visits, utility = np.array(rounds[arm][FREE_ROUNDS:]).T
        final = _list_score(world, _lists(client, trial, arm, Policy("utility"), rng))
        return Outcome(visits.astype(int), utility, trial.users * trial.days / ROUNDS, final)

    return {policy: outcome(arm) for arm, policy in enumerate(policies)}


def _users_of(trial: Trial, arm: int) -> range:
    return range((arm + 1) * trial.users, (arm + 2) * trial.users)


def _lists(
    client: httpx.Client, trial: Trial, arm: int, policy: Policy, rng: np.random.Generator
) -> Ints:
    query = {"objective": policy.objective, "temperature": policy.temperature}
    users = _users_of(trial, arm)
    return np.array(
        [top_ten(client, trial, u, seed=rng.integers(2**32), **query)[0] for u in users]
    )


def _list_score(world: World, lists: Ints) -> float:
    return float(world.list_utility(np.arange(len(lists)), lists).mean())
