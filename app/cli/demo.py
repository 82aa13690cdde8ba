"""system2 demo: a made-up magazine, with three months of readers and an experiment under way."""

import tempfile
from contextlib import closing
from typing import Any

import httpx
import numpy as np

from app import times
from app.arrays import Ints
from app.cli.local import free_port, local_service
from app.cli.start import unwind_on_sigterm
from app.data.served import new_list_id
from app.errors import OperatorError
from app.recommend.arms import Experiment
from app.recommend.defaults import ListDefaults
from app.results.experiments import tend_experiments
from app.results.lists import tend_lists
from app.serving.lists import recommend_in_bulk
from app.serving.requests import Asked
from app.serving.service import Service
from app.simulation.client import MARKER_USER, call, post_rows
from app.simulation.magazine import Magazine
from app.simulation.play import Player, pick_probabilities
from app.store.assignments import assign_by_hash
from app.store.database import Database
from app.store.served import import_lists

USERS, ITEMS, DAYS, EXPERIMENT_DAYS, USERS_CHECKED = 2_000, 1_000, 90, 14, 300
LEAVING_SHARE, FOUND_ELSEWHERE = 0.05, 30
SCENARIOS = {
    "home": {"exclude_seen": True},
    "quick-reads": {"exclude_seen": True, "filter": ["minutes <= 4"], "max_per": ["categories:3"]},
    "trending": {"objective": "trending", "n": 5},
}
EXPERIMENT = Experiment.model_validate(
    {"name": "personal", "arms": {"trending": {"objective": "trending"}, "system2": {}}}
)
COMPARED = {"by clicks alone": "next", "by default": "balanced", "by utility alone": "utility"}


def run(port: int | None) -> None:
    unwind_on_sigterm()
    chosen = free_port(port or 8000)
    if port not in (None, chosen):
        raise OperatorError(f"port {port} is in use")
    print(
        f"Making up a magazine: {ITEMS:,} pieces, and {USERS:,} readers for {DAYS} days.",
        flush=True,
    )
    with (
        tempfile.TemporaryDirectory(prefix="system2-demo-") as folder,
        local_service(
            url := f"sqlite:///{folder}/demo.db", port=chosen, log_level="warning"
        ) as served,
    ):
        with closing(Database(url)) as database:
            demo = _Demo(served.client, Service(database, ListDefaults()))
            demo.play()
            findings, reader = demo.findings()
        print(f"\n{findings}\n")
        print(f"The service stays up at {served.url} until you press Ctrl-C.")
        print("Open that address for the dashboard, or try:")
        print(f"  {served.url}/dashboard/user?id={reader}")
        print(f"  curl '{served.url}/recommend/{reader}?scenario=home'")
        print(f"For other commands, first: export SYSTEM2_DATABASE_URL={url}", flush=True)
        served.process.wait()


class _Demo:
    """The past cannot be posted for lists and arms, so those go straight into the database."""

    def __init__(self, client: httpx.Client, service: Service) -> None:
        self._client, self._service, self._rng = client, service, np.random.default_rng(1)
        self._magazine = Magazine.of(USERS, ITEMS, self._rng)
        self._numbers = {item["item_id"]: n for n, item in enumerate(self._magazine.items)}
        self._arms = {user_id: EXPERIMENT.arm_of(user_id) for user_id in self._magazine.user_ids}

    def play(self) -> None:
        client, magazine, rng = self._client, self._magazine, self._rng
        start, player = times.now() - DAYS * times.DAY, Player(magazine.world, DAYS, rng)
        last_days = np.where(rng.random(USERS) < LEAVING_SHARE, rng.uniform(50, 75, USERS), DAYS)
        call(client, "POST", "/users", json={"user_id": MARKER_USER})
        post_rows(client, "items", magazine.items, quiet=True)
        for name, parameters in SCENARIOS.items():
            call(client, "PUT", f"/scenarios/{name}", json=parameters)
        self._post(magazine.arrivals(player.advance(DAYS - EXPERIMENT_DAYS), start, last_days))

        self._start_experiment(start + (DAYS - EXPERIMENT_DAYS) * times.DAY)
        lists = self._lists(magazine.user_ids, scenario="home")
        chances = pick_probabilities(magazine.world)
        elsewhere = [rng.choice(ITEMS, FOUND_ELSEWHERE, p=own) for own in chances]
        visits = magazine.arrivals(
            player.advance(DAYS, np.hstack([lists, elsewhere])), start, last_days
        )
        self._record(lists, visits)
        self._post(visits)
        # Or the dashboard could open on what the worker counted before those visits.
        tend_lists(self._service.database)
        tend_experiments(self._service.database)

    def _post(self, visits: list[dict[str, Any]]) -> None:
        post_rows(self._client, "arrivals", visits)
        call(self._client, "POST", "/refit", params={"wait": True})

    def _start_experiment(self, moment: int) -> None:
        arms = {user_id: (arm, EXPERIMENT.name) for user_id, arm in self._arms.items()}
        with self._service.database.write() as connection:
            assign_by_hash(connection, arms, moment, only_stored=False)
        call(self._client, "POST", "/experiments", json=EXPERIMENT.plan())

    def _lists(self, user_ids: list[str], **parameters: Any) -> Ints:
        replies = recommend_in_bulk(self._service, user_ids, Asked(parameters | {"record": False}))
        return np.array(
            [[self._numbers[i["item_id"]] for i in reply["items"]] for reply in replies]
        )

    def _record(self, lists: Ints, visits: list[dict[str, Any]]) -> None:
        """Each visit began at the home page."""
        items, of_user = self._magazine.items, dict(zip(self._arms, lists.tolist(), strict=True))
        rows = [
            {
                "list_id": new_list_id(visit["timestamp"]),
                "user_id": visit["user_id"],
                "served_at": visit["timestamp"] - times.SECOND,
                "scenario": "home",
                "experiment": EXPERIMENT.name,
                "arm": self._arms[visit["user_id"]],
                "items": [items[item]["item_id"] for item in of_user[visit["user_id"]]],
            }
            for visit in visits
        ]
        self._service.database.apply(import_lists, rows)

    def findings(self) -> tuple[str, str]:
        """With the reader whom they show."""
        magazine = self._magazine
        readers = [user_id for user_id, arm in self._arms.items() if arm == "system2"]
        readers = readers[:USERS_CHECKED]
        lists = {
            name: self._lists(readers, objective=objective, exclude_seen=True)
            for name, objective in COMPARED.items()
        }
        by_clicks, by_default, _ = (magazine.bait_shares(ten) for ten in lists.values())
        shown = int(np.argmax(by_clicks - by_default))
        lines = [
            "Readers open bait as readily as the rest, but it brings them back only briefly.",
            "The service was not told which is which. It learned that from when they came back.",
            f"The examples are those of {readers[shown]}, whose list changes most.",
        ]
        for name, ten in lists.items():
            lines.append(f"\nRanked {name}, {magazine.bait_shares(ten).mean():.0%} is bait:")
            items = (magazine.items[item] for item in ten[shown, :5])
            lines += [f"  {item['title']:<50}{item['categories'][0]}" for item in items]
        return "\n".join(lines), readers[shown]
