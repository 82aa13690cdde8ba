"""The queues that an API process's busiest routes go through."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from sqlalchemy import Connection

from app.data.records import MAX_BATCH
from app.serving.batcher import Batcher
from app.serving.lists import Made, Wanted, make, note
from app.serving.service import Service
from app.store.database import Database
from app.store.ingest import record_arrivals, record_events

MOST_LISTS, PATIENCE_SECONDS = 32, 0.1

Appender = Batcher[list[Any], int]  # from a request's rows to how many were new, once on disk


class Queues:
    def __init__(self, service: Service) -> None:
        self.events = appender_of(service.database, record_events)
        self.arrivals = appender_of(service.database, record_arrivals)
        self._service = service
        self._lists = Batcher(
            partial(make, service), lambda page: len(page.rows), MOST_LISTS, PATIENCE_SECONDS
        )
        self._new_arms = Batcher(self._note_all, len, MAX_BATCH)

    async def lists(self, wanted: Wanted) -> list[Made]:
        """Only those who are dealt an arm wait for a write."""
        made = await self._lists.submit(wanted)
        if any(one.order.is_new_arm and one.counts for one in made):
            await self._new_arms.submit(made)
        else:
            note(self._service, made)
        return made

    def _note_all(self, pages: list[list[Made]]) -> list[None]:
        note(self._service, [one for page in pages for one in page])
        return [None] * len(pages)


def appender_of(
    database: Database, record: Callable[[Connection, Sequence[Any]], list[bool]]
) -> Appender:
    def append(requests: list[list[Any]]) -> list[int]:
        is_new = iter(database.apply(record, [row for rows in requests for row in rows]))
        return [sum(islice(is_new, len(rows))) for rows in requests]

    return Batcher(append, len, MAX_BATCH)
