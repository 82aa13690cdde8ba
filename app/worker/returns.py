"""The returns job: refits changed users within seconds, and everything when a generation is due."""

import json
import logging
import time
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import numpy as np
from sqlalchemy import Connection

from app import times
from app.data.clock import Clock
from app.generation import to_arrays
from app.serving.snapshot import Snapshot, refreshed
from app.store import fits, generations
from app.store.database import WRITERS_TURN_SECONDS
from app.store.fits import Roster
from app.store.jobs import Lease, request_generation
from app.store.log import read_visits
from app.worker.executors import Fleet, Site
from app.worker.isolation import fit_apart, fit_rows
from app.worker.loading import shards_of
from app.worker.loop import Progress
from app.worker.reading import start_reading
from app.worker.schedule import generation_is_due

if TYPE_CHECKING:
    from app.worker.building import Built

PENDING_USERS_PER_ROUND = 5_000
PENDING_TURN_SECONDS, PENDING_REST_FACTOR = 3, 5

logger = logging.getLogger(__name__)


class ReturnsJob:
    name = "returns"

    def __init__(self, site: Site, estimator: str, fleet: Fleet) -> None:
        self._site, self._database, self._rules = site, site.database, site.rules
        self._recipe = json.dumps([estimator, asdict(self._rules)], sort_keys=True)
        # Checked only until it has matched once, or two differently set workers would never rest.
        self._recipe_to_check: str | None = self._recipe
        self._snapshot, self._fleet = Snapshot(), fleet
        self._pooled = estimator == "pooled"
        # A generation, and its clock up to the latest visit.
        self._clock_of = 0
        self._clock = Clock()
        self._last_pending_key = 0

    def has_work(self) -> bool:
        with self._database.read() as connection:
            if fits.pending_users(connection, 0, 1).keys.size:
                return True
        return self._generation_is_due()

    def _generation_is_due(self) -> bool:
        with self._database.read() as connection:
            due = generation_is_due(connection, self._recipe_to_check, times.now())
        if not due:
            self._recipe_to_check = None
        return due

    def run(self, lease: Lease) -> None:
        # Changed users go first: a generation takes longer than they should wait.
        self.refit_pending(lease)
        if self._generation_is_due():
            self.new_generation(lease)

    def refit_pending(self, lease: Lease) -> list[int]:
        """Refit one shard of changed users against the served generation, and give their keys."""
        from app.models.returns.estimators import (
            UserFitter,  # not before new_generation() needs torch
        )

        with self._database.read() as connection:
            roster = self._next_pending(connection)
            snapshot = self._snapshot = refreshed(self._snapshot, connection)
            generation = snapshot.generation
            if generation is None or roster.keys.size == 0:
                return []
            visits = read_visits(connection, roster.keys, self._rules)
        if self._clock_of != snapshot.generation_id:
            self._clock_of, self._clock = snapshot.generation_id, generation.estimator.clock
        outages = len(self._clock.outages)
        self._clock = self._clock.extended(np.append(visits.starts, visits.newest))
        if len(self._clock.outages) > outages:  # only a generation stores it for other workers
            request_generation(self._database, self.name)
        estimator = replace(generation.estimator, clock=self._clock)
        fitter = UserFitter(estimator, snapshot.catalogue.vectors, self._site.device)
        outcome = fit_apart(fitter, visits)
        batch = fit_rows(self._database, roster, outcome, snapshot.generation_id)
        with lease.write() as connection:
            fits.save_fits(connection, snapshot.generation_id, batch)
            fits.mark_fitted(connection, snapshot.generation_id, roster.keys.tolist())
            fits.count_later_rows(connection, snapshot.generation_id, int(roster.new_rows.sum()))
            lease.set(connection, last_refit_at=times.now())
            if outcome.failures:
                lease.set(connection, last_error=_describe(outcome.failures))
        return roster.keys.tolist()

    def _next_pending(self, connection: Connection) -> Roster:
        """One shard. Rounds take the keys in turn, so that busy users cannot starve later ones."""
        roster = fits.pending_users(connection, self._last_pending_key, PENDING_USERS_PER_ROUND)
        if roster.keys.size == 0:
            roster = fits.pending_users(connection, 0, PENDING_USERS_PER_ROUND)
        shard = shards_of(roster, self._snapshot.catalogue.vectors.shape[1])[0]
        more = len(shard.keys) < len(roster.keys) or len(roster.keys) == PENDING_USERS_PER_ROUND
        self._last_pending_key = int(shard.keys[-1]) if more else 0
        return shard

    def new_generation(self, lease: Lease, report: Progress = lambda *_: None) -> None:
        refitted_meanwhile: set[int] = set()
        next_turn = time.monotonic() + PENDING_TURN_SECONDS

        def progress(stage: str, done: int, total: int) -> None:
            """A large generation takes minutes, so changed users get a turn now and then."""
            nonlocal next_turn
            report(stage, done, total)
            if (turn := time.monotonic()) > next_turn:
                lease.note()  # a worker that has lost the job stops here
                refitted_meanwhile.update(self.refit_pending(lease))
                next_turn = time.monotonic() + max(
                    PENDING_TURN_SECONDS, PENDING_REST_FACTOR * (time.monotonic() - turn)
                )

        with self._database.read() as connection:
            self._snapshot = refreshed(self._snapshot, connection)
        _keep_only(lease, self._snapshot.generation_id)  # or failed runs' fits would pile up
        generation_id = generations.begin_generation(lease, self._recipe)
        with self._fleet.crew() as crew:
            started = start_reading(crew, self._database)
            from app.worker.building import Build  # the log is read while this imports torch

            build = Build(crew, generation_id, progress)
            built = build.run(started, self._snapshot, self._pooled, self._rules.gap)
        generations.save_arrays(lease, generation_id, to_arrays(built.generation))
        _publish(lease, generation_id, built, started.ticket, list(refitted_meanwhile))
        n_users = len(started.roster.keys)
        logger.info("published", extra={"generation": generation_id, "users": n_users})
        self._recipe_to_check = None
        _keep_only(lease, generation_id)


def _keep_only(lease: Lease, served: int) -> None:
    with lease.database.read() as connection:
        if not generations.has_others(connection, lease.job, served):
            return
    fits.drop_other_fits(lease, served)
    generations.drop_other_generations(lease, served)


def _publish(
    lease: Lease, generation_id: int, built: "Built", ticket: int, refitted_meanwhile: list[int]
) -> None:
    """Serve the generation at once, and clear the backlog by pages so that no event waits long."""
    after = 0
    while True:
        with lease.write() as connection:
            page = fits.pending_users(connection, after, fits.USERS_PER_PAGE).keys.tolist()
            # The new fits of those refitted meanwhile may be behind, so they are pending again.
            fits.mark_fitted(connection, generation_id, page + refitted_meanwhile)
            if after == 0:
                generations.serve_generation(connection, lease, generation_id, **built.facts)
            if len(page) < fits.USERS_PER_PAGE:
                error = _describe(built.failures)
                lease.set(connection, answered=ticket, fulfilled=ticket, last_error=error)
                return
        after, refitted_meanwhile = page[-1], []
        time.sleep(WRITERS_TURN_SECONDS)


def _describe(failures: dict[int, str]) -> str | None:
    if not failures:
        return None
    return f"the fit failed for {len(failures)} user(s): {next(iter(failures.values()))}"
