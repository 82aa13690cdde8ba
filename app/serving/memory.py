"""What one API process keeps in memory, and when it must look at the database again."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection

from app.arrays import Floats
from app.data.events import VisitRules
from app.serving.profile import Profile, Stamp, read_profile, read_profiles
from app.serving.snapshot import Snapshot, refreshed
from app.store.database import UNAVAILABLE, Database
from app.store.jobs import served_generations
from app.store.log import newest_users, read_visits
from app.store.users import read_columns, read_user

# Under traffic the next look starts half-way, in the background, so no request waits for it.
FRESH_SECONDS = 0.8
IDLE_SECONDS = 30
MOST_USERS = 10_000
POPULARITY_SAMPLE_EVENTS = 200_000


def _changed_profiles(
    connection: Connection, snapshot: Snapshot, held: dict[str, object], now: float
) -> dict[str, Profile | None]:
    """New profiles for the active users who changed, read together; None for any to be dropped."""
    active = {
        user_id: profile
        for user_id, profile in held.items()
        if isinstance(profile, Profile) and now - profile.used_at < IDLE_SECONDS
    }
    stamps = read_columns(connection, active, Stamp._fields)
    stale = {
        user_id: Stamp(*stamps[user_id]) if user_id in stamps else None
        for user_id, old in active.items()
        if old.stamp != stamps.get(user_id) or old.generation_id != snapshot.generation_id
    }
    renewed = read_profiles(
        connection, snapshot.generation_id, snapshot.generation, list(stale.values())
    )
    for (user_id, stamp), profile in zip(stale.items(), renewed, strict=True):
        old = active[user_id]
        same_log = (
            stamp and old.stamp and (stamp.key, stamp.version) == (old.stamp.key, old.stamp.version)
        )
        profile.visits, profile.used_at = old.visits if same_log else None, old.used_at
    return dict.fromkeys(held.keys() - active.keys()) | dict(zip(stale, renewed, strict=True))


class Memory:
    """Sees this process's writes at once, and those of others within FRESH_SECONDS."""

    def __init__(self, database: Database, rules: VisitRules) -> None:
        self.database, self.rules = database, rules
        self._snapshot = Snapshot()
        # A bare object() marks a read under way, and is gone if a write has overtaken that read.
        self._profiles: dict[str, object] = {}
        self._lock = threading.Lock()
        self._refreshing = threading.Lock()
        self._writes, self._writes_seen, self._fresh_until = 0, 0, 0.0
        self._popularity: tuple[float, Floats] = (0.0, np.zeros(0))

    def catalogue_changed(self) -> None:
        with self._lock:
            self._writes += 1

    def users_changed(self, user_ids: Iterable[str]) -> None:
        with self._lock:
            for user_id in user_ids:
                self._profiles.pop(user_id, None)

    def logs_changed(self, user_ids: Iterable[str]) -> None:
        """Their models stand until they are refitted, so only their visits are dropped."""
        with self._lock:
            for user_id in user_ids:
                if isinstance(profile := self._profiles.pop(user_id, None), Profile):
                    self._profiles[user_id] = replace(profile, visits=None, replies={})

    def catch_up(self) -> None:
        """Look at the database now: a fit has just been published."""
        with self._refreshing:
            self._refresh(everything=True)

    def _is_fresh(self) -> bool:
        return self._writes_seen == self._writes and time.monotonic() < self._fresh_until

    def snapshot(self) -> Snapshot:
        if not self._is_fresh():
            with self._refreshing:
                if not self._is_fresh():
                    self._refresh()
        return self._snapshot

    def held(self, user_id: str) -> tuple[Snapshot, Profile] | None:
        """The user, if they are in memory and fresh. Never waits."""
        profile, now = self._profiles.get(user_id), time.monotonic()
        if not isinstance(profile, Profile) or not self._is_fresh():
            return None
        if now > self._fresh_until - FRESH_SECONDS / 2 and self._refreshing.acquire(blocking=False):
            threading.Thread(target=self._refresh_ahead, daemon=True).start()
        profile.used_at, snapshot = now, self._snapshot
        return (snapshot, profile) if profile.generation_id == snapshot.generation_id else None

    def _refresh_ahead(self) -> None:
        try:
            with suppress(*UNAVAILABLE):  # requests meet the error themselves soon enough
                self._refresh()
        finally:
            self._refreshing.release()

    def _refresh(self, everything: bool = False) -> None:
        writes, started = self._writes, time.monotonic()
        with self._lock:  # before the transaction starts, so that it is no older than any of them
            held = self._profiles.copy()
        with self.database.read() as connection:
            snapshot = refreshed(self._snapshot, connection)
            everything |= started >= self._fresh_until - FRESH_SECONDS / 2
            everything |= snapshot.generation_id != self._snapshot.generation_id
            changes = _changed_profiles(connection, snapshot, held, started) if everything else {}
        with self._lock:
            for user_id, profile in changes.items():
                overtaken = self._profiles.pop(user_id, None) is not held[user_id]
                if profile is not None and not overtaken:
                    self._profiles[user_id] = profile
            self._snapshot, self._writes_seen = snapshot, writes
            if everything:
                self._fresh_until = started + FRESH_SECONDS

    def profile(self, user_id: str, with_visits: bool) -> tuple[Snapshot, Profile]:
        snapshot, profile = self.snapshot(), self._profiles.get(user_id)
        if (
            isinstance(profile, Profile)
            and profile.generation_id == snapshot.generation_id
            and (profile.visits is not None or not with_visits)
        ):
            profile.used_at = time.monotonic()
            return snapshot, profile

        reading = object()
        with self._lock:
            if len(self._profiles) >= MOST_USERS:
                del self._profiles[next(iter(self._profiles))]
            self._profiles[user_id] = reading
        snapshot, profile = self._read_profile(user_id, with_visits)
        with self._lock:
            if self._profiles.get(user_id) is reading:
                self._profiles[user_id] = profile
        return snapshot, profile

    def _read_profile(self, user_id: str, with_visits: bool) -> tuple[Snapshot, Profile]:
        with self.reading() as (snapshot, connection):
            user = read_user(connection, user_id)
            return snapshot, read_profile(
                connection,
                snapshot.generation_id,
                snapshot.generation,
                user,
                self.rules if with_visits else None,
            )

    @contextmanager
    def reading(self) -> Iterator[tuple[Snapshot, Connection]]:
        """A snapshot, and a transaction in which its generation is the one being served."""
        while True:
            snapshot = self.snapshot()
            with self.database.read() as connection:
                if served_generations(connection)["returns"] == snapshot.generation_id:
                    yield snapshot, connection
                    return
            self.catalogue_changed()

    def popularity(self, n_items: int) -> Floats:
        """Event counts for the time before there is a model, from the users who joined last."""
        fresh_until, counts = self._popularity
        if (started := time.monotonic()) >= fresh_until:
            with self.database.read() as connection:
                sample = newest_users(connection, POPULARITY_SAMPLE_EVENTS)
                visits = read_visits(connection, sample, self.rules)
            counts = visits.item_weights()
            # A small log is counted for every request, and a large one a tenth of the time.
            cost = time.monotonic() - started
            self._popularity = started + (10 * cost if cost > 0.02 else 0), counts
        return np.pad(counts[:n_items], (0, max(n_items - len(counts), 0)))
