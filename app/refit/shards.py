"""Where the shards of a generation are read and fitted: in this process, or on a Dask cluster."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, Protocol

import numpy as np

from app.arrays import Ints
from app.refit.device import choose_device
from app.refit.estimators import UserFitter
from app.refit.isolation import Outcome, fit_apart
from app.sessions.log import VisitRules
from app.sessions.visits import Visits
from app.store.database import Database
from app.store.fits import Roster
from app.store.log import read_visits

RETRIES = 2


class Fleet(Protocol):
    def fit(
        self, fitter: UserFitter, shards: list[Roster], visits: Visits
    ) -> Iterator[tuple[Roster, Outcome]]:
        """Each shard with its outcome, in any order."""


class ThisProcess:
    def fit(
        self, fitter: UserFitter, shards: list[Roster], visits: Visits
    ) -> Iterator[tuple[Roster, Outcome]]:
        return ((shard, fit_apart(fitter, visits.of_users(shard.keys))) for shard in shards)


class Cluster:
    """Shards read the database themselves and write nothing, so Dask may run one twice."""

    def __init__(
        self, address: str, database_url: str, rules: VisitRules, device: str | None
    ) -> None:
        self._address, self._settings = address, (database_url, rules, device)

    def fit(
        self, fitter: UserFitter, shards: list[Roster], visits: Visits
    ) -> Iterator[tuple[Roster, Outcome]]:
        from distributed import Client, as_completed

        with Client(self._address, timeout=10, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=30)
            # As a task's result and not scattered, so that it outlives the workers that hold it.
            shared = client.submit(_same, fitter, pure=False)
            futures = (
                client.submit(
                    _fit_shard,
                    number,
                    shared,
                    shard.keys,
                    *self._settings,
                    pure=False,
                    retries=RETRIES,
                )
                for number, shard in enumerate(shards)
            )
            for future in as_completed(list(futures), loop=client.loop):
                number, outcome = future.result()
                future.release()
                yield shards[number], outcome


def _same(value: Any) -> Any:
    return value


_database = cache(Database)
_device = cache(choose_device)


def _fit_shard(
    number: int,
    fitter: UserFitter,
    keys: Ints,
    database_url: str,
    rules: VisitRules,
    device: str | None,
) -> tuple[int, Outcome]:
    with _database(database_url).read() as connection:
        visits = read_visits(connection, keys, rules)
    # Events may name items that came after the generation began. Their users stay pending.
    vectors = fitter.item_vectors
    if (newer := int(visits.items.max(initial=-1)) + 1 - len(vectors)) > 0:
        vectors = np.pad(vectors, [(0, newer), (0, 0)])
    return number, fit_apart(replace(fitter, item_vectors=vectors, device=_device(device)), visits)
