"""One process's view of the service.

Every read starts by comparing versions with the database, so a write needs to tell nobody, and
whatever is held in memory is never served stale.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from app import times
from app.arrays import Floats
from app.data.attributes import Known
from app.data.clock import present
from app.data.influence import popularity, shared_part
from app.data.recipe import VisitRules
from app.models.trending.model import Trending
from app.recommend.defaults import ListDefaults
from app.serving.histories import HistoryCache
from app.serving.recorder import Recorder
from app.serving.titles import TitleIndex
from app.store.database import Database
from app.store.log import newest_users, read_log
from app.store.snapshot import Snapshot, Versions, read_versions, refreshed
from app.store.status import newest_event

POPULARITY_SAMPLE_EVENTS = 200_000
# A small log is counted for every request, and a large one for a tenth of the time.
QUICK_COUNT_SECONDS, COUNT_REST_FACTOR = 0.02, 10


class Service:
    def __init__(self, database: Database, defaults: ListDefaults) -> None:
        self.database, self.defaults = database, defaults
        self.histories, self.recorder = HistoryCache(), Recorder(database)
        self.titles = TitleIndex()
        self._newest_event = (0.0, 0)  # until when it is trusted, and its time
        self.known_attributes: Known = {}
        self._snapshot, self._refreshing = Snapshot(), threading.Lock()
        self._counts: tuple[Floats, Trending] | None = None
        self._counts_fresh_until = 0.0

    @contextmanager
    def reading(self) -> Iterator[tuple[Snapshot, Connection]]:
        """A transaction, and a snapshot that is no older and has the same generation."""
        while True:
            snapshot = self._snapshot
            with self.database.read() as connection:
                versions = read_versions(connection)
                if versions != snapshot.versions:
                    snapshot = self._caught_up(connection, versions, seen_before=snapshot)
                if snapshot.versions.generation == versions.generation:
                    yield snapshot, connection
                    return

    def _caught_up(
        self, connection: Connection, versions: Versions, seen_before: Snapshot
    ) -> Snapshot:
        with self._refreshing:
            if versions.is_behind(seen_before.versions):  # the database went back, as in a failover
                self._snapshot, self.histories, self.titles = (
                    Snapshot(),
                    HistoryCache(),
                    TitleIndex(),
                )
            # A request that began later may have been here first.
            if not versions.is_behind(self._snapshot.versions):
                self._snapshot = refreshed(self._snapshot, connection, versions)
            return self._snapshot

    def present(self, connection: Connection) -> int:
        """The moment that forecasts count from."""
        fresh_until, newest = self._newest_event
        if (started := time.monotonic()) >= fresh_until:
            newest = newest_event(connection)
            self._newest_event = started + _rest_after(started), newest
        return present(newest, times.now())

    def counts(self, connection: Connection, rules: VisitRules) -> tuple[Floats, Trending]:
        """Stand-ins for the models, from the users who joined last: popularity, and trending."""
        if (started := time.monotonic()) >= self._counts_fresh_until or self._counts is None:
            sample = newest_users(connection, POPULARITY_SAMPLE_EVENTS)
            log = shared_part(read_log(connection, sample, rules))
            self._counts = popularity(log.visits), Trending.of(log, times.now())
            self._counts_fresh_until = started + _rest_after(started)
        return self._counts


def _rest_after(started: float) -> float:
    cost = time.monotonic() - started
    return COUNT_REST_FACTOR * cost if cost > QUICK_COUNT_SECONDS else 0
