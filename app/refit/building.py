"""Builds a generation: read shards, learn what users share, fit shards, and add them up."""

import json
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from app.arrays import distinct
from app.generation import Generation, user_model_type
from app.insight.experiments import Assignments, compare_returns
from app.learning.shared import Tally, complete
from app.refit import tasks
from app.refit.fleet import Crew
from app.refit.loading import active_last, read_descriptions, shards_of
from app.refit.worker import Progress
from app.serving.snapshot import Snapshot
from app.sessions.visits import Visits
from app.store.assignments import read_assignments
from app.store.database import Database
from app.store.fits import Roster, active_users
from app.store.items import catalogue_state
from app.store.jobs import job_state

# What users share is learned from at most this many rows, which bounds the memory of any task.
MOST_SHARED_ROWS = 25_000_000
TYPICAL_SHARE = 0.2  # of those rows, from users chosen with no regard to what they did
MOST_KEPT_ROWS = 5_000_000  # a larger log is read again for the fits, to save memory
SAMPLE_BYTES = 12_000_000  # of the models that the typical user and the forecast come from
SHARDS_AHEAD, REPORT_SECONDS = 1_000, 0.5


class Built(NamedTuple):
    generation: Generation
    facts: dict[str, int]  # for its row
    ticket: int  # the last request that it answers
    users: int
    failures: dict[int, str]


@dataclass(frozen=True)
class Build:
    crew: Crew
    database: Database
    generation_id: int
    progress: Progress

    def run(self, served: Snapshot, pooled: bool, gap: int) -> Built:
        with self.database.read() as connection:
            ticket, state = job_state(connection, "returns").requested, catalogue_state(connection)
            roster, items = active_users(connection), read_descriptions(connection)
            assigned = read_assignments(connection)
        submit, last = self.crew.submit, served.generation
        shards, (teachers, key_step) = shards_of(roster, state.dimensions), _teachers(roster)

        parts = self._read(shards if key_step == 1 else shards_of(teachers), len(items))
        learned_from = submit(tasks.hold, items), submit(tasks.join_shards, *parts)
        if key_step > 1 or roster.sizes.sum() > MOST_KEPT_ROWS:
            parts.clear()
        previous = last.item_vectors if last else None
        learning = submit(tasks.fit_shared, *learned_from, previous, pooled, key_step)
        quick = submit(tasks.fit_quick_model, *learned_from)
        del learned_from
        self._wait(learning, "learning", 0, 1)
        shared = learning.result()

        model_type = user_model_type(shared.item_vectors.shape[1])
        same_space = last and last.space == state.space and last.typical.dtype == model_type
        plan = tasks.Plan(
            self.generation_id,
            shared,
            shared.estimator.clock.horizon,
            fallback_id=served.generation_id if same_space else 0,
            sample_step=1 + len(roster.keys) * model_type.itemsize // SAMPLE_BYTES,
        )
        tally, returns, failures = self._fit(plan, shards, assigned, parts)
        self._wait(quick, "fitting", len(roster.keys), len(roster.keys))

        arms = json.dumps([*map(asdict, compare_returns(assigned, returns, plan.until, gap))])
        generation = complete(shared, quick.result(), tally, plan.until, state.space, arms)
        facts = {
            "space": state.space,
            "catalogue_version": state.version,
            "log_rows": int(roster.log_rows.sum()),
        }
        return Built(generation, facts, ticket, len(roster.keys), failures)

    def _read(self, shards: list[Roster], n_items: int) -> list[Future[Visits]]:
        parts = (self.crew.submit(tasks.read_shard, shard.keys, n_items) for shard in shards)
        return list(self._in_order(parts, shards, "loading"))

    def _fit(
        self,
        plan: tasks.Plan,
        shards: list[Roster],
        assigned: Assignments,
        parts: list[Future[Visits]],  # none if the shards must read their own
    ) -> tasks.Fitted:
        held = self.crew.submit(tasks.hold, plan)
        cuts = np.searchsorted(assigned.user_keys, [shard.keys[0] for shard in shards[1:]])
        in_arms = zip(
            np.split(assigned.user_keys, cuts), np.split(assigned.assigned_at, cuts), strict=True
        )
        kept: Sequence[Future[Visits] | None] = parts or [None for _ in shards]
        futures = (
            self.crew.submit(tasks.fit_shard, held, *own)
            for own in zip(shards, in_arms, kept, strict=True)
        )
        tally: Tally | None = None
        returns, failures = [], dict[int, str]()
        for future in self._in_order(futures, shards, "fitting"):
            fitted = future.result()
            tally = fitted.tally if tally is None else tally + fitted.tally
            returns.append(fitted.returns)
            failures |= fitted.failures
        assert tally is not None
        return tasks.Fitted(tally, np.concatenate(returns), failures)

    def _in_order(
        self, futures: Iterable[Future[Any]], shards: list[Roster], stage: str
    ) -> Iterator[Future[Any]]:
        """Each shard's future once it is done. Order makes every fleet's sums round alike."""
        unsent, done, total = iter(futures), 0, sum(len(shard.keys) for shard in shards)
        waiting = deque(islice(unsent, SHARDS_AHEAD))
        for shard in shards:
            self._wait(waiting[0], stage, done, total)
            yield waiting.popleft()
            waiting.extend(islice(unsent, 1))
            done += len(shard.keys)

    def _wait(self, future: Future[Any], stage: str, done: int, total: int) -> None:
        finished = threading.Event()
        future.add_done_callback(lambda _: finished.set())
        self.progress(stage, done, total)
        while not finished.wait(REPORT_SECONDS):
            self.crew.check()
            self.progress(stage, done, total)


def _teachers(roster: Roster) -> tuple[Roster, int]:
    """The users that shared models learn from, and the step between the keys of the typical ones.

    Items are best known from the users who were active last, but return times from any users.
    """
    total, typical_rows = int(roster.sizes.sum()), int(TYPICAL_SHARE * MOST_SHARED_ROWS)
    if total <= MOST_SHARED_ROWS:
        return roster, 1
    key_step = -(-total // typical_rows)
    typical = np.flatnonzero(roster.keys % key_step == 0)
    latest = active_last(roster, MOST_SHARED_ROWS - typical_rows)
    return roster.take(distinct(np.concatenate([typical, latest]))), key_step
