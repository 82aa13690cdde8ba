"""Lets requests that arrive together share one transaction, and so one wait for the disk."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection

from app.data.records import MAX_BATCH
from app.store.database import Database
from app.store.postgresql import UnstorableText

Waiting = tuple[list[Any], asyncio.Future[int]]  # a request's rows, and its outcome


class Appender:
    def __init__(
        self, database: Database, record: Callable[[Connection, Sequence[Any]], list[bool]]
    ) -> None:
        self._database, self._record = database, record
        self._waiting: deque[Waiting] = deque()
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
            requests, n_rows = [], 0
            while self._waiting and n_rows < MAX_BATCH:
                requests.append(self._waiting.popleft())
                n_rows += len(requests[-1][0])
            await self._write(requests)

    async def _write(self, requests: list[Waiting]) -> None:
        rows = [row for sent, _ in requests for row in sent]
        try:
            is_new = await asyncio.to_thread(self._database.apply, self._record, rows)
        except UnstorableText as error:  # one request's fault, which the others must not share
            if len(requests) == 1:
                return _fail(requests, error)
            for request in requests:
                await self._write([request])
            return
        except Exception as error:
            # Those in the queue would only wait as long again for the same failure.
            _fail([*requests, *self._waiting], error)
            self._waiting.clear()
            return
        start = 0
        for sent, outcome in requests:
            if not outcome.cancelled():
                outcome.set_result(sum(is_new[start : start + len(sent)]))
            start += len(sent)


def _fail(requests: list[Waiting], error: Exception) -> None:
    for _, outcome in requests:
        if not outcome.cancelled():
            outcome.set_exception(error)
