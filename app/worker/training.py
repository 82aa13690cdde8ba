"""The next job: trains the transformer, and publishes it if it beats the quick model."""

import logging
from dataclasses import asdict

import numpy as np
import torch

from app import times
from app.data.sessions import labels_of
from app.data.splits import latest
from app.generation import to_arrays
from app.models.descriptions import place_items
from app.models.transformer.fitting import train_transformer
from app.settings import Settings
from app.store import generations
from app.store.database import Database
from app.store.fits import active_users
from app.store.jobs import Lease, job_state
from app.store.users import group_numbers
from app.worker.loading import active_last, load_visits, read_descriptions
from app.worker.loop import Progress
from app.worker.schedule import training_is_due

MOST_EVENTS = 1_000_000  # the latest ones

logger = logging.getLogger(__name__)


class NextJob:
    name = "next"

    def __init__(self, database: Database, settings: Settings, device: torch.device) -> None:
        self._database, self._settings, self._device = database, settings, device

    def has_work(self) -> bool:
        with self._database.read() as connection:
            return training_is_due(connection, times.now())

    def run(self, lease: Lease) -> None:
        self.new_generation(lease)

    def new_generation(self, lease: Lease, progress: Progress = lambda *_: None) -> None:
        kind, rules = self._settings.sessions, self._settings.visit_rules
        generation_id = generations.begin_generation(lease, kind)
        with self._database.read() as connection:
            ticket = job_state(connection, self.name).requested
            roster, items = active_users(connection), read_descriptions(connection)
            chosen = roster.take(active_last(roster, 3 * MOST_EVENTS))
            visits = latest(load_visits(connection, chosen, rules), MOST_EVENTS)
            groups = group_numbers(connection, visits.user_keys)
        labels = items.first_categories
        if kind == "content" and (labels < 0).any():
            vectors = place_items(items, visits, None)
            labels = labels_of(labels, vectors, items.topic_centres(vectors))
        trained = train_transformer(
            visits,
            groups,
            labels.astype(np.int32),
            items.contents(),
            kind,
            rules.gap,
            self._device,
            lambda done, most: progress("training", done, most),
        )
        generations.save_arrays(lease, generation_id, to_arrays(trained))
        with lease.write() as connection:
            rows = int(roster.log_rows.sum())
            generations.serve_generation(connection, lease, generation_id, log_rows=rows)
            lease.set(connection, answered=ticket, fulfilled=ticket, last_error=None)
        logger.info("trained", extra={"generation": generation_id, **asdict(trained.verdict)})
        generations.drop_other_generations(lease, generation_id)
