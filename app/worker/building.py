"""Builds a generation once its log is being read: learn, fit the shards, and add them up."""

import json
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from app.analysis.experiments import Assignments, compare_returns
from app.data.visits import Visits
from app.generation import Generation, user_model_type
from app.models.shared import Tally, complete
from app.serving.snapshot import Snapshot
from app.store.fits import Roster
from app.worker import fitting
from app.worker.executors import Crew
from app.worker.loop import Progress
from app.worker.reading import Started, hold

MOST_KEPT_ROWS = 5_000_000  # a larger log is read again for the fits, to save memory
SAMPLE_BYTES = 12_000_000  # of the models that the typical user and the forecast come from
SHARDS_AHEAD, REPORT_SECONDS = 1_000, 0.5


class Built(NamedTuple):
    generation: Generation
    facts: dict[str, int]  # for its row
    failures: dict[int, str]


@dataclass(frozen=True)
class Build:
    crew: Crew
    generation_id: int
    progress: Progress

    def run(self, started: Started, served: Snapshot, pooled: bool, gap: int) -> Built:
        roster, state, last = started.roster, started.catalogue, served.generation
        previous = last.item_vectors if last else None
        learning = self.crew.submit(
            fitting.fit_shared, *started.learned_from, previous, pooled, started.key_step
        )
        shards_read = [shard for shard, _ in started.reads]
        parts = list(self._in_order((part for _, part in started.reads), shards_read, "loading"))
        # A result is freed once nothing holds its future.
        started.learned_from, started.reads = [], []
        if started.key_step > 1 or roster.sizes.sum() > MOST_KEPT_ROWS:
            parts.clear()
        self._wait(learning, "learning", 0, 1)
        shared = learning.result()

        model_type = user_model_type(shared.item_vectors.shape[1])
        same_space = last and last.space == state.space and last.typical.dtype == model_type
        plan = fitting.Plan(
            self.generation_id,
            shared,
            shared.estimator.clock.horizon,
            fallback_id=served.generation_id if same_space else 0,
            sample_step=1 + len(roster.keys) * model_type.itemsize // SAMPLE_BYTES,
        )
        tally, returns, failures = self._fit(plan, started.shards, started.assigned, parts)
        self._wait(started.quick, "fitting", len(roster.keys), len(roster.keys))

        arms = json.dumps(
            [*map(asdict, compare_returns(started.assigned, returns, plan.until, gap))]
        )
        generation = complete(shared, started.quick.result(), tally, plan.until, state.space, arms)
        facts = {
            "space": state.space,
            "catalogue_version": state.version,
            "log_rows": int(roster.log_rows.sum()),
        }
        return Built(generation, facts, failures)

    def _fit(
        self,
        plan: fitting.Plan,
        shards: list[Roster],
        assigned: Assignments,
        parts: list[Future[Visits]],  # none if the shards must read their own
    ) -> fitting.Fitted:
        held = self.crew.submit(hold, plan)
        cuts = np.searchsorted(assigned.user_keys, [shard.keys[0] for shard in shards[1:]])
        in_arms = zip(
            np.split(assigned.user_keys, cuts), np.split(assigned.assigned_at, cuts), strict=True
        )
        kept: Sequence[Future[Visits] | None] = parts or [None for _ in shards]
        futures = (
            self.crew.submit(fitting.fit_shard, held, *own)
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
        return fitting.Fitted(tally, np.concatenate(returns), failures)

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
