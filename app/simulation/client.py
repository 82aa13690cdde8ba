"""Plays a synthetic world against a running service, and asks what it learned."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import httpx
import numpy as np

from app import times
from app.arrays import Floats, Ints
from app.errors import OperatorError
from app.models.item_vectors.topics import topic_centres
from app.progress import progress_bar
from app.simulation.play import Traffic, play
from app.simulation.worlds import World, make_world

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
    # Ending at midnight makes a second run on the same day a plain retry.
    today: int = field(default_factory=lambda: times.now() // times.DAY)

    @property
    def first_day(self) -> int:
        return self.today - self.days

    def make_world(self) -> tuple[World, np.random.Generator]:
        rng = np.random.default_rng(self.seed)
        return make_world(self.world, self.users, self.items, rng), rng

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
    world, rng = trial.make_world()
    traffic = play(world, trial.days, rng)
    if len(traffic.users) == 0:
        raise OperatorError("nobody visited: ask for more days or users")
    post_catalogue(client, trial, world)
    post_rows(client, "arrivals", arrival_rows(trial, traffic))
    call(client, "POST", "/refit", params={"wait": True})
    return _findings(client, trial, world, traffic)


def post_catalogue(client: httpx.Client, trial: Trial, world: World) -> None:
    call(client, "POST", "/users", json={"user_id": MARKER_USER})
    if world.groups is not None:
        members = enumerate(world.groups.tolist())
        rows = [{"user_id": trial.user_id(u), "group_id": f"{trial.name}-{g}"} for u, g in members]
        post_rows(client, "users", rows, quiet=True)
    nearest = (world.item_vectors @ topic_centres(world.item_vectors).T).argmax(axis=1)
    topics = [f"Topic {topic}" for topic in nearest.tolist()]
    items = [
        {
            "item_id": trial.item_id(item),
            "title": f"Item {item}",
            "vector": vector,
            "categories": [topics[item], trial.name],
        }
        for item, vector in enumerate(world.item_vectors.tolist())
    ]
    post_rows(client, "items", items, quiet=True)


def arrival_rows(trial: Trial, traffic: Traffic, first_user: int = 0) -> list[dict[str, Any]]:
    seconds = ((trial.first_day + traffic.times) * (times.DAY / times.SECOND)).tolist()
    item_ids = [trial.item_id(item) for item in traffic.items.tolist()]
    users = (first_user + traffic.users).tolist()
    return [
        {"user_id": trial.user_id(user), "timestamp": second, "items": item_ids[first:last]}
        for user, second, (first, last) in zip(
            users, seconds, pairwise(traffic.item_offsets), strict=True
        )
    ]


def post_rows(
    client: httpx.Client, kind: str, rows: list[dict[str, Any]], quiet: bool = False
) -> None:
    with progress_bar(f"sending {kind}", quiet=quiet, total=len(rows), unit="") as bar:
        for start in range(0, len(rows), BATCH):
            call(client, "POST", f"/{kind}", json=(batch := rows[start : start + BATCH]))
            bar.update(len(batch))


def top_ten(client: httpx.Client, trial: Trial, user: int, **query: Any) -> tuple[list[int], str]:
    """A user's list from this trial's items, and its basis."""
    query |= {"category": trial.name, "exclude_seen": False}
    reply = call(client, "GET", f"/recommend/{trial.user_id(user)}", params=query)
    return [int(item["item_id"].rpartition("-")[2]) for item in reply["items"]], reply["basis"]


def _findings(client: httpx.Client, trial: Trial, world: World, traffic: Traffic) -> Findings:
    users = np.unique(traffic.users)[:MOST_USERS_CHECKED]
    models, basis = [], ""
    lists: dict[str, list[list[int]]] = {objective: [] for objective in COMPARED}
    for user in progress_bar("reading lists", users.tolist(), unit=" users"):
        models.append(call(client, "GET", f"/users/{trial.user_id(user)}")["model"])
        for objective in COMPARED:
            items, basis = top_ten(client, trial, user, objective=objective)
            lists[objective].append(items)
    return Findings(
        trial=trial,
        world=world,
        n_visits=len(traffic.users),
        users=users,
        fitted_vectors=np.array([[model["impulse"], model["utility"]] for model in models]),
        fitted_rates=np.array(
            [[m["base_rate"], m["impulse_decay"], m["utility_decay"]] for m in models]
        ),
        list_utility={
            name: world.list_utility(users, np.array(items)) for name, items in lists.items()
        },
        basis=basis,
    )
