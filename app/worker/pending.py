"""Refits the users whose logs have changed, against the generation that is being served."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
from sqlalchemy import Connection

from app import times
from app.data.clock import Clock
from app.data.visits import Visits
from app.models.returns.model import ReturnsModel
from app.store import fits
from app.store.corpus import shards_of
from app.store.database import Database
from app.store.fits import Roster
from app.store.generations import recipe_of
from app.store.jobs import Lease, request_generation
from app.store.log import read_log
from app.store.snapshot import Snapshot, refreshed
from app.worker.isolation import describe_failures, fit_apart, fit_rows

USERS_PER_ROUND = 5_000
# A fit reads the whole log, which one more event hardly changes if it is this long. So such a user
# rests between fits, for some twenty times as long as one takes.
RESTING_ROWS, REST_SECONDS_A_ROW = 20_000, 50e-6


class PendingFits:
    def __init__(self, database: Database, device: str | None) -> None:
        self._database, self._device = database, device
        self._snapshot = Snapshot()
        self._clock_of, self._clock = 0, Clock()  # a generation, and its clock up to the last visit
        self._last_key = 0
        self._resting_until: dict[int, float] = {}

    def snapshot(self, connection: Connection) -> Snapshot:
        self._snapshot = refreshed(self._snapshot, connection)
        return self._snapshot

    def any_due(self, connection: Connection) -> bool:
        roster = fits.pending_users(connection, 0, len(self._resting_until) + 1)
        has_model = roster.keys.size > 0 and self.snapshot(connection).models.get(ReturnsModel)
        return bool(has_model) and self._rested(roster).keys.size > 0

    def refit_some(self, lease: Lease) -> list[int]:
        """Refit one shard of them, and give their keys."""
        with self._database.read() as connection:
            snapshot = self.snapshot(connection)
            returns = snapshot.models.get(ReturnsModel)
            if returns is None or snapshot.generation is None:
                return []
            roster = self._next_shard(connection, returns.dimensions)
            if roster.keys.size == 0:
                return []
            rules = recipe_of(snapshot.generation).visit_rules
            visits = read_log(connection, roster.keys, rules).visits
        generation_id = snapshot.versions.generation
        returns = self._with_clock_after(visits, returns, generation_id)
        fit = partial(returns.fit_users, vectors=snapshot.catalogue.vectors, device=self._device)
        outcome = fit_apart(fit, visits)
        rows = fit_rows(self._database, roster, outcome, generation_id)
        with lease.write() as connection:
            fits.save_fits(connection, generation_id, rows)
            fits.mark_fitted(connection, generation_id, roster.keys.tolist())
            fits.count_later_rows(connection, generation_id, int(roster.new_rows.sum()))
            lease.set(connection, last_refit_at=times.now())
            if outcome.failures:
                lease.set(connection, last_error=describe_failures(outcome.failures))
        long = roster.take(np.flatnonzero(roster.sizes > RESTING_ROWS))
        for key, size in zip(long.keys.tolist(), long.sizes.tolist(), strict=True):
            self._resting_until[key] = time.monotonic() + size * REST_SECONDS_A_ROW
        return roster.keys.tolist()

    def _rested(self, roster: Roster) -> Roster:
        now = time.monotonic()
        self._resting_until = {key: end for key, end in self._resting_until.items() if end > now}
        return roster.take(np.flatnonzero(~np.isin(roster.keys, list(self._resting_until))))

    def _next_shard(self, connection: Connection, dimensions: int) -> Roster:
        """Rounds take the keys in turn, so that busy users cannot starve later ones."""
        page = fits.pending_users(connection, self._last_key, USERS_PER_ROUND)
        if self._rested(page).keys.size == 0:
            page = fits.pending_users(connection, 0, USERS_PER_ROUND)
        shard, *others = shards_of(self._rested(page), dimensions)
        has_more = others or (len(page.keys) == USERS_PER_ROUND and shard.keys.size)
        self._last_key = int(shard.keys[-1]) if has_more else 0
        return shard

    def _with_clock_after(
        self, visits: Visits, returns: ReturnsModel, generation_id: int
    ) -> ReturnsModel:
        if self._clock_of != generation_id:
            self._clock_of, self._clock = generation_id, returns.estimator.clock
        outages = len(self._clock.outages)
        self._clock = self._clock.extended(np.append(visits.starts, visits.newest))
        if len(self._clock.outages) > outages:  # only a generation stores it for other workers
            request_generation(self._database, "returns")
        return replace(returns, estimator=replace(returns.estimator, clock=self._clock))
