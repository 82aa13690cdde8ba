"""Lets requests that arrive together share their work: one commit, or one product of matrices.

A batch is whatever came in while the last one was being done. It waits for more only under load.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from app.store.database import UNAVAILABLE

Job = TypeVar("Job")
Result = TypeVar("Result")
THREADS = 4
LEAST_CROWD, GATHERING_SECONDS = 4, 0.001  # after a batch of this many, more are on their way


class Batcher(Generic[Job, Result]):
    def __init__(
        self,
        do: Callable[[list[Job]], Sequence[Result]],
        size_of: Callable[[Job], int],
        most: int,
        patience: float | None = None,  # seconds, after which the next batch starts beside this one
    ) -> None:
        self._do, self._size_of, self._most, self._patience = do, size_of, most, patience
        self._threads = ThreadPoolExecutor(THREADS)
        self._waiting: deque[tuple[Job, asyncio.Future[Result]]] = deque()
        self._taker: asyncio.Task[None] | None = None
        self._is_crowded = False
        self._running: set[asyncio.Task[None]] = set()

    async def submit(self, job: Job) -> Result:
        outcome: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, outcome))
        if self._taker is None or self._taker.done():
            self._taker = asyncio.create_task(self._take_waiting())
        return await outcome

    async def _take_waiting(self) -> None:
        while self._waiting:
            if self._is_crowded and len(self._waiting) < self._most:
                await asyncio.sleep(GATHERING_SECONDS)
            batch, size = [], 0
            while self._waiting and size < self._most:
                batch.append(self._waiting.popleft())
                size += self._size_of(batch[-1][0])
            self._is_crowded = len(batch) >= LEAST_CROWD
            self._running.add(task := asyncio.create_task(self._run(batch)))
            task.add_done_callback(self._running.discard)
            await asyncio.wait([task], timeout=self._patience)

    async def _run(self, batch: list[tuple[Job, asyncio.Future[Result]]]) -> None:
        jobs = [job for job, _ in batch]
        try:
            results = await asyncio.wrap_future(self._threads.submit(self._do, jobs))
        except UNAVAILABLE as error:
            # Those in the queue would only wait as long again for the same failure.
            _fail([*batch, *self._waiting], error)
            self._waiting.clear()
        except Exception as error:  # one request's fault, which the others must not share
            if len(batch) == 1:
                return _fail(batch, error)
            for one in batch:
                await self._run([one])
        else:
            for (_, outcome), result in zip(batch, results, strict=True):
                if not outcome.cancelled():
                    outcome.set_result(result)


def _fail(batch: list[tuple[Job, asyncio.Future[Result]]], error: Exception) -> None:
    for _, outcome in batch:
        if not outcome.cancelled():
            outcome.set_exception(error)
