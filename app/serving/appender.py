"""Lets requests that arrive together share one transaction, and so one wait for the disk."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection

from app.data.records import MAX_BATCH
from app.store.database import Database


class Appender:
    def __init__(
        self, database: Database, record: Callable[[Connection, Sequence[Any]], list[bool]]
    ) -> None:
        self._database, self._record = database, record
        self._waiting: deque[tuple[list[Any], asyncio.Future[int]]] = deque()
        self._writer: asyncio.Task[None] | None = None

    async def append(self, rows: list[Any]) -> int:
        """How many of the rows were new, once they are on disk."""
        outcome: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._waiting.append((rows, outcome))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_waiting())
        return await outcome

    async def _write_waiting(self) -> None:
        while self._waiting:
            requests = []
            rows: list[Any] = []
            while self._waiting and len(rows) < MAX_BATCH:
                requests.append(self._waiting.popleft())
                rows += requests[-1][0]
            try:
                is_new = await asyncio.to_thread(self._database.apply, self._record, rows)
            except Exception as error:
                # Those in the queue would only wait as long again for the same failure.
                for _, outcome in [*requests, *self._waiting]:
                    if not outcome.cancelled():
                        outcome.set_exception(error)
                self._waiting.clear()
                continue
            start = 0
            for sent, outcome in requests:
                if not outcome.cancelled():
                    outcome.set_result(sum(is_new[start : start + len(sent)]))
                start += len(sent)
