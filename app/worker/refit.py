"""A whole refit, which builds a generation and publishes it. Refit.run() lists the steps."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from operator import add
from typing import Any, TypeVar

import numpy as np

from app import times
from app.analysis.drifting import Regulars
from app.analysis.figures import Figures, daily_forecast
from app.arrays import distinct, scattered
from app.data.clock import present
from app.data.influence import earliest_believed
from app.data.log import Log
from app.models.corpus import Corpus
from app.models.forecast.model import Forecaster
from app.models.interface import Model, Models
from app.models.item_vectors.model import ItemVectors
from app.models.registry import GENERATION
from app.models.returns.model import ReturnsModel
from app.models.returns.user_model import UserModels, stored_size
from app.store import fits, generations
from app.store.corpus import active_last, read_corpus, shards_of
from app.store.database import WRITERS_TURN_SECONDS, AnyRow
from app.store.fits import Roster
from app.store.items import catalogue_state, drop_replaced_vectors
from app.store.jobs import Lease, job_state
from app.store.settings import stored_recipe
from app.store.snapshot import Snapshot, read_catalogue
from app.worker.executors import Executor
from app.worker.gate import check_generation
from app.worker.isolation import describe_failures
from app.worker.loop import Progress
from app.worker.memory import release_memory
from app.worker.shards import ShardPlan, Tally, fit_shard, read_shard

# What users share is learned from at most this many rows, which bounds the memory of any task.
MOST_SHARED_ROWS = 25_000_000
TYPICAL_SHARE = 0.2  # of those rows, from users chosen with no regard to what they did
SAMPLE_BYTES = 12_000_000  # of the models that the typical user comes from
SHARDS_AHEAD, REPORT_SECONDS = 1_000, 0.5

T = TypeVar("T")
Learning = dict[type[Model], Future[Model]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Start:
    """How things stood when the refit began."""

    generation_id: int
    ticket: int  # the last request that it answers
    catalogue_state: AnyRow
    roster: Roster
    corpus: Corpus  # without its log


@dataclass(frozen=True)
class Refit:
    lease: Lease
    executor: Executor
    served: Snapshot
    device: str | None
    progress: Progress
    # Whoever refits single users while this runs puts their keys here.
    refitted_meanwhile: set[int] = field(default_factory=set)

    def run(self) -> int:
        """Gives the number of users fitted."""
        self._keep_only(self.served.versions.generation)
        start = self._begin()
        corpus = self._read_log(start)
        earliest = self.executor.submit(_earliest_believed, corpus=corpus)
        learning = self._fit_models(corpus)
        del corpus  # so that the log is freed once the models have read it
        # Users need only these, so their fits run beside the learning of the rest.
        for_users = self._learned(learning, (ItemVectors, ReturnsModel, Forecaster))
        tally = self._fit_users(start, for_users, earliest.result())
        models = self._learned(learning, GENERATION)
        sample = UserModels.from_bytes(tally.sample, models[ReturnsModel].dimensions)
        models = models.plus(models[ReturnsModel].with_typical_user(sample))
        check_generation(models, tally.n_users, tally.failures)
        for artefact in (
            *models,
            tally.first_openings,
            tally.activity,
            Regulars.join(tally.regulars),
            _figures(tally),
        ):
            generations.save_artefact(self.lease, start.generation_id, artefact)
        self._publish(start, tally)
        self._keep_only(start.generation_id)
        release_memory()
        return len(start.roster.keys)

    def _keep_only(self, generation_id: int) -> None:
        """Drop what earlier and failed runs have left."""
        with self.lease.database.read() as connection:
            if not generations.has_others(connection, self.lease.job, generation_id):
                return
        fits.drop_other_fits(self.lease, generation_id)
        generations.drop_other_generations(self.lease, generation_id)

    def _begin(self) -> _Start:
        database = self.lease.database
        with database.read() as connection:
            ticket, recipe = (
                job_state(connection, self.lease.job).requested,
                stored_recipe(connection),
            )
        generation_id = generations.begin_generation(self.lease, recipe)
        with database.read() as connection:
            catalogue = read_catalogue(connection)
            return _Start(
                generation_id=generation_id,
                ticket=ticket,
                catalogue_state=catalogue_state(connection),
                roster=fits.active_users(connection),
                corpus=read_corpus(connection, catalogue, recipe, users=None, device=self.device),
            )

    def _read_log(self, start: _Start) -> Future[Corpus]:
        users, typical_key_step = _users_learned_from(start.roster)
        shards = shards_of(users, start.catalogue_state.dimensions)
        reads = (
            self.executor.submit(
                read_shard,
                database=self.lease.database,
                user_keys=shard.keys,
                rules=start.corpus.recipe.visit_rules,
                n_items=len(start.corpus.catalogue),
            )
            for shard in shards
        )
        parts = list(self._in_order(reads, shards, "loading"))
        corpus = replace(start.corpus, typical_key_step=typical_key_step)
        return self.executor.submit(_with_log, corpus=corpus, parts=parts)

    def _fit_models(self, corpus: Future[Corpus]) -> Learning:
        futures: Learning = {}
        for kind in GENERATION:
            others = [self.served.models.get(kind), *(futures[needed] for needed in kind.NEEDS)]
            futures[kind] = self.executor.submit(_fit, kind=kind, corpus=corpus, others=others)
        return futures

    def _learned(self, learning: Learning, kinds: Sequence[type[Model]]) -> Models:
        for done, kind in enumerate(kinds):
            self._wait(learning[kind], "learning", done, len(kinds))
        return Models(*(learning[kind].result() for kind in kinds))

    def _fit_users(self, start: _Start, models: Models, earliest: int) -> Tally:
        returns, last = models[ReturnsModel], self.served.models.get(ReturnsModel)
        is_same_space = self.served.space == start.catalogue_state.space
        can_stand_in = last and is_same_space and last.dimensions == returns.dimensions
        plan = ShardPlan(
            generation_id=start.generation_id,
            fallback_id=self.served.versions.generation if can_stand_in else 0,
            returns=returns,
            forecaster=models[Forecaster],
            vectors=models.attach(start.corpus.catalogue).vectors,
            rules=start.corpus.recipe.visit_rules,
            device=self.device,
            until=present(returns.estimator.clock.horizon, times.now()),
            earliest_believed=earliest,
            sample_step=1
            + len(start.roster.keys) * stored_size(returns.dimensions) // SAMPLE_BYTES,
        )
        held_plan = self.executor.submit(_hold, value=plan)
        shards = shards_of(start.roster, returns.dimensions)
        tasks = (
            self.executor.submit(
                fit_shard, database=self.lease.database, plan=held_plan, roster=shard
            )
            for shard in shards
        )
        return reduce(add, (task.result() for task in self._in_order(tasks, shards, "fitting")))

    def _publish(self, start: _Start, tally: Tally) -> None:
        """Serve the generation at once, and clear the backlog by pages so no event waits long."""
        lease, generation_id, state = self.lease, start.generation_id, start.catalogue_state
        # The new fits of those refitted meanwhile may be behind, so they are pending again.
        after, also = 0, list(self.refitted_meanwhile)
        while True:
            with lease.write() as connection:
                page = fits.pending_users(connection, after, fits.USERS_PER_PAGE).keys.tolist()
                fits.mark_fitted(connection, generation_id, page + also)
                if after == 0:
                    generations.serve_generation(
                        connection,
                        lease,
                        generation_id,
                        space=state.space,
                        catalogue_version=state.version,
                        log_rows=int(start.roster.log_rows.sum()) - tally.n_impressions,
                    )
                    drop_replaced_vectors(connection, state.space)
                if len(page) < fits.USERS_PER_PAGE:
                    lease.fulfil(connection, start.ticket, describe_failures(tally.failures))
                    break
            after, also = page[-1], []
            time.sleep(WRITERS_TURN_SECONDS)
        logger.info("published", extra={"generation": generation_id, "users": tally.n_users})

    def _in_order(
        self, futures: Iterable[Future[T]], shards: list[Roster], stage: str
    ) -> Iterator[Future[T]]:
        """Each shard's future once it is done. Order makes sums round alike on any executor."""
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
            self.executor.check()
            self.progress(stage, done, total)


def _users_learned_from(roster: Roster) -> tuple[Roster, int]:
    """With the step between the keys of the typical ones.

    Items are best known from the users who were active last, but return times from any users.
    """
    total, typical_rows = int(roster.sizes.sum()), int(TYPICAL_SHARE * MOST_SHARED_ROWS)
    if total <= MOST_SHARED_ROWS:
        return roster, 1
    key_step = -(-total // typical_rows)
    typical = np.flatnonzero(scattered(roster.keys) % key_step == 0)
    latest = active_last(roster, MOST_SHARED_ROWS - typical_rows)
    return roster.take(distinct(np.concatenate([typical, latest]))), key_step


def _with_log(corpus: Corpus, parts: list[Log]) -> Corpus:
    return replace(corpus, log=Log.join(parts))


def _earliest_believed(corpus: Corpus) -> int:
    return earliest_believed(corpus.log.visits)


def _fit(kind: type[Model], corpus: Corpus, others: list[Model | None]) -> Model:
    model = kind.fit(corpus, Models(*others))
    release_memory()
    return model


def _hold(value: T) -> T:
    """As a task's result, a value is sent once, and outlives the workers that hold it."""
    return value


def _figures(tally: Tally) -> Figures:
    forecast = daily_forecast(tally.in_week, tally.traffic) if tally.n_users else np.zeros((0, 2))
    return Figures(until=tally.until, traffic=tally.traffic, forecast=forecast)
