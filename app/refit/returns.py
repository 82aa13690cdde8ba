"""The returns job: refits changed users within seconds, and everything when a generation is due."""

import json
import logging
import time
from dataclasses import asdict, replace

import numpy as np
import torch
from sqlalchemy import Connection

from app import times
from app.generation import to_arrays, user_model_type
from app.insight.experiments import compare_arms
from app.refit.estimators import UserFitter
from app.refit.isolation import Outcome, fit_apart
from app.refit.loading import Progress, load_log, shards_of
from app.refit.schedule import generation_is_due
from app.refit.shards import Fleet, ThisProcess
from app.refit.shared import learn_shared
from app.serving.snapshot import Snapshot, refreshed
from app.sessions.clock import Clock
from app.settings import Settings
from app.store import fits, generations
from app.store.assignments import read_assignments
from app.store.database import Database
from app.store.fits import Fit, Roster
from app.store.items import catalogue_state
from app.store.jobs import Lease, job_state, request_generation
from app.store.log import read_visits

PENDING_USERS_PER_ROUND = 5_000
PENDING_TURN_SECONDS, PENDING_REST_FACTOR = 3, 5
SAMPLE_BYTES = 12_000_000  # of the models that the typical user and the forecast come from

logger = logging.getLogger(__name__)


class ReturnsJob:
    name = "returns"

    def __init__(
        self,
        database: Database,
        settings: Settings,
        device: torch.device,
        fleet: Fleet | None = None,
    ) -> None:
        self._database, self._rules, self._device = database, settings.visit_rules, device
        self._recipe = json.dumps([settings.estimator, asdict(self._rules)], sort_keys=True)
        # Checked only until it has matched once, or two differently set workers would never rest.
        self._recipe_to_check: str | None = self._recipe
        self._snapshot, self._fleet = Snapshot(), fleet or ThisProcess()
        self._pooled = settings.estimator == "pooled"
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
        fitter = UserFitter(estimator, snapshot.catalogue.vectors, self._device)
        outcome = fit_apart(fitter, visits)
        batch = self._fits(roster, outcome, can_keep_last=True)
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
            """A large generation takes minutes, so changed users get a turn between its steps."""
            nonlocal next_turn
            report(stage, done, total)
            if (started := time.monotonic()) > next_turn:
                refitted_meanwhile.update(self.refit_pending(lease))
                next_turn = time.monotonic() + max(
                    PENDING_TURN_SECONDS, PENDING_REST_FACTOR * (time.monotonic() - started)
                )

        generation_id = generations.begin_generation(lease, self._recipe)
        with self._database.read() as connection:
            ticket = job_state(connection, self.name).requested
            assigned = read_assignments(connection)
            self._snapshot = refreshed(self._snapshot, connection)
            state, log = catalogue_state(connection), load_log(connection, self._rules, progress)

        roster, items, visits, served = log.roster, log.items, log.visits, self._snapshot.generation
        previous = served.item_vectors if served else None
        shared = learn_shared(
            items, visits, previous, self._pooled, self._rules.gap, self._device, progress
        )
        fitter = shared.fitter(self._device)
        model_type = user_model_type(shared.item_vectors.shape[1])
        same_space = bool(
            served and served.space == state.space and served.typical.dtype == model_type
        )

        failures: dict[int, str] = {}
        stride = 1 + len(visits) * model_type.itemsize // SAMPLE_BYTES
        sample, fitted, shards = [], 0, shards_of(roster, shared.item_vectors.shape[1])
        for shard, outcome in self._fleet.fit(fitter, shards, visits):
            failures |= outcome.failures
            sample += list(outcome.models.values())[::stride]
            batch = self._fits(shard, outcome, can_keep_last=same_space)
            with lease.write() as connection:
                fits.save_fits(connection, generation_id, batch)
            progress("fitting", fitted := fitted + len(shard.keys), len(roster.keys))

        models = np.frombuffer(b"".join(sample), model_type)
        arms = compare_arms(assigned, visits, fitter.horizon, self._rules.gap)
        generation = shared.generation(
            state.space, models, visits, json.dumps([*map(asdict, arms)])
        )
        generations.save_arrays(lease, generation_id, to_arrays(generation))
        with lease.write() as connection:
            # The new fits of those refitted meanwhile may be behind, so they are pending again.
            fits.mark_fitted(connection, generation_id, list(refitted_meanwhile), all_pending=True)
            facts = {"catalogue_version": state.version, "log_rows": int(roster.log_rows.sum())}
            generations.serve_generation(
                connection, lease, generation_id, space=state.space, **facts
            )
            lease.set(connection, answered=ticket, fulfilled=ticket, last_error=_describe(failures))
        logger.info("published", extra={"generation": generation_id, "users": len(roster.keys)})
        self._recipe_to_check = None
        generations.drop_other_generations(lease, generation_id)
        fits.drop_other_fits(lease, generation_id)

    def _fits(self, roster: Roster, outcome: Outcome, can_keep_last: bool) -> list[Fit]:
        """A row for every user. One whose fit failed keeps the model that is being served."""
        last = {}
        if outcome.failures and can_keep_last:
            with self._database.read() as connection:
                rows = fits.read_fits(connection, self._snapshot.generation_id, [*outcome.failures])
            last = {row.user_key: (row.fitted_at, row.model) for row in rows}
        now = times.now()
        return [
            Fit(key, version, *last.get(key, (now, outcome.models.get(key))))
            for key, version in zip(roster.keys.tolist(), roster.versions.tolist(), strict=True)
        ]


def _describe(failures: dict[int, str]) -> str | None:
    if not failures:
        return None
    return f"the fit failed for {len(failures)} user(s): {next(iter(failures.values()))}"
