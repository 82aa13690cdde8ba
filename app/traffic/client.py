"""Plays a synthetic world against a running service, and asks what it learned."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import httpx
import numpy as np
from tqdm import tqdm

from app import times
from app.arrays import Floats, Ints
from app.errors import OperatorError
from app.traffic.play import Traffic, play
from app.traffic.worlds import World, make_world

BATCH = 5_000
MOST_USERS_CHECKED = 300
MARKER_USER = "synthetic-traffic"
COMPARED = ("utility", "engagement")


@dataclass(frozen=True)
class Trial:
    world: str
    users: int
    days: int
    items: int
    seed: int

    @property
    def name(self) -> str:
        """Starts every id, so that trials which differ can share a service."""
        return f"{self.world}-{self.users}x{self.days}x{self.items}-{self.seed}"

    def user_id(self, user: int) -> str:
        return f"{self.name}-user-{user}"

    def item_id(self, item: int) -> str:
        return f"{self.name}-item-{item}"


@dataclass(frozen=True)
class Findings:
    trial: Trial
    world: World
    n_visits: int
    users: Ints  # those checked
    fitted_vectors: Floats  # (users, 2, dimensions)
    fitted_rates: Floats  # (users, 3) base rate and decays
    list_utility: dict[str, Floats]  # by objective: (users,) the true utility of the top 10
    basis: str


def call(client: httpx.Client, method: str, path: str, **options: Any) -> Any:
    try:
        reply = client.request(method, path, **options)
    except httpx.TransportError as error:
        raise OperatorError(f"no service answers at {client.base_url}: {error}") from None
    if not reply.is_success:
        raise OperatorError(f"{method} {path} answered {reply.status_code}: {reply.text[:300]}")
    return reply.json()


def holds_real_data(client: httpx.Client) -> bool:
    status = call(client, "GET", "/status")
    return bool(status["users"] or status["items"]) and client.get(f"/users/{MARKER_USER}").is_error


def run_trial(client: httpx.Client, trial: Trial) -> Findings:
    rng = np.random.default_rng(trial.seed)
    world = make_world(trial.world, trial.users, trial.items, rng)
    traffic = play(world, trial.days, rng)
    if len(traffic.users) == 0:
        raise OperatorError("nobody visited: ask for more days or users")
    call(client, "POST", "/users", json={"user_id": MARKER_USER})
    items = [
        {"item_id": trial.item_id(item), "vector": vector, "categories": [trial.name]}
        for item, vector in enumerate(world.item_vectors.tolist())
    ]
    _post(client, "items", items)
    _post(client, "arrivals", _arrivals(trial, traffic))
    call(client, "POST", "/refit", params={"wait": True})
    return _findings(client, trial, world, traffic)


def _arrivals(trial: Trial, traffic: Traffic) -> list[dict[str, Any]]:
    # Ending at midnight makes a second run on the same day a plain retry.
    start = times.now() // times.DAY - trial.days
    seconds = ((start + traffic.times) * (times.DAY / times.SECOND)).tolist()
    item_ids = [trial.item_id(item) for item in traffic.items.tolist()]
    visits = zip(traffic.users.tolist(), seconds, pairwise(traffic.item_offsets), strict=True)
    return [
        {"user_id": trial.user_id(user), "timestamp": second, "items": item_ids[first:last]}
        for user, second, (first, last) in visits
    ]


def _post(client: httpx.Client, kind: str, rows: list[dict[str, Any]]) -> None:
    with tqdm(total=len(rows), desc=f"sending {kind}", unit="") as bar:
        for start in range(0, len(rows), BATCH):
            call(client, "POST", f"/{kind}", json=(batch := rows[start : start + BATCH]))
            bar.update(len(batch))


def _findings(client: httpx.Client, trial: Trial, world: World, traffic: Traffic) -> Findings:
    users = np.unique(traffic.users)[:MOST_USERS_CHECKED]
    models, bases = [], []
    lists: dict[str, list[list[int]]] = {objective: [] for objective in COMPARED}
    for user in tqdm(users.tolist(), desc="reading lists", unit=" users"):
        models.append(call(client, "GET", f"/users/{trial.user_id(user)}")["model"])
        for objective in COMPARED:
            query = {"objective": objective, "category": trial.name, "exclude_seen": False}
            reply = call(client, "GET", f"/recommend/{trial.user_id(user)}", params=query)
            lists[objective].append([int(i["item_id"].rpartition("-")[2]) for i in reply["items"]])
            bases.append(reply["basis"])
    return Findings(
        trial,
        world,
        len(traffic.users),
        users,
        np.array([[model["impulse"], model["utility"]] for model in models]),
        np.array([[m["base_rate"], m["impulse_decay"], m["utility_decay"]] for m in models]),
        {name: world.list_utility(users, np.array(own)) for name, own in lists.items()},
        max(bases, key=bases.count),
    )
