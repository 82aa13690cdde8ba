"""The next job: trains the transformer, which is served if it beats the quick model."""

import logging
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

from app import times
from app.models.item_vectors.model import ItemVectors
from app.models.transformer.blending import Verdict
from app.models.transformer.model import MOST_EVENTS, Transformer
from app.store import generations
from app.store.corpus import active_last, read_corpus
from app.store.database import UNAVAILABLE, Database
from app.store.fits import active_users
from app.store.jobs import Lease, LeaseLost, job_state
from app.store.settings import stored_recipe
from app.store.snapshot import Snapshot, refreshed
from app.worker.loop import Progress
from app.worker.schedule import rows_to_learn_from, training_is_due

# The latest events belong to the users who were active last, but so do many earlier ones.
ROWS_READ = 3 * MOST_EVENTS

logger = logging.getLogger(__name__)


class TrainingJob:
    name = "next"

    def __init__(self, database: Database, device: str | None) -> None:
        self._database, self._device = database, device

    def has_work(self) -> bool:
        with self._database.read() as connection:
            return training_is_due(connection, times.now())

    def run(self, lease: Lease) -> None:
        self.train(lease)

    def train(self, lease: Lease, progress: Progress = lambda *_: None) -> Verdict:
        self._drop_unserved(lease)  # a process that was killed has left its row
        try:
            return self._train(lease, progress)
        finally:
            with suppress(LeaseLost, *UNAVAILABLE):  # the next training will see to it
                self._drop_unserved(lease)

    def _train(self, lease: Lease, progress: Progress) -> Verdict:
        with self._database.read() as connection:
            ticket, recipe = job_state(connection, self.name).requested, stored_recipe(connection)
        generation_id = generations.begin_generation(lease, recipe)
        with self._database.read() as connection:
            served, roster = refreshed(Snapshot(), connection), active_users(connection)
            log_rows = rows_to_learn_from(connection)
            users = roster.take(active_last(roster, ROWS_READ))
            corpus = read_corpus(
                connection, served.catalogue, recipe, users=users, device=self._device
            )
        models = served.models
        if models.get(ItemVectors) is None:
            models = models.plus(ItemVectors.fit(corpus, models))
        transformer = Transformer.fit(
            replace(corpus, progress=partial(progress, "training")), models
        )

        generations.save_artefact(lease, generation_id, transformer)
        with lease.write() as connection:
            generations.serve_generation(connection, lease, generation_id, log_rows=log_rows)
            lease.fulfil(connection, ticket, error=None)
        logger.info("trained", extra={"generation": generation_id, **asdict(transformer.verdict)})
        return transformer.verdict

    def _drop_unserved(self, lease: Lease) -> None:
        with self._database.read() as connection:
            served = job_state(connection, self.name).generation
        generations.drop_other_generations(lease, served)
