"""Closes connections that hold a socket and send nothing. uvicorn times only the idle ones."""

import asyncio
from contextlib import suppress
from functools import cache
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# Longer than load balancers keep theirs (60 to 600 s), so that they are the ones to close.
IDLE_SECONDS = 620
PATIENCE_SECONDS = 10.0  # for a request's head, and then for each further part of its body
LEAST_BYTES_A_SECOND = 500
FILES_KEPT_FREE, MOST_OPEN_FILES = 200, 65_536


@cache
def most_connections() -> int:
    """Raises the limit on open files, which is often 1,024, as far as is allowed."""
    try:
        import resource
    except ImportError:  # Windows has no such limit
        return MOST_OPEN_FILES
    limit, highest = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_OPEN_FILES if highest < 0 else min(highest, MOST_OPEN_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limit, wanted), highest))
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return max(limit - FILES_KEPT_FREE, limit // 2)


class TimedConnection(HttpToolsProtocol):
    # Those that wait for their client, longest first. They give way when sockets run short.
    _waiting: ClassVar[dict["TimedConnection", None]] = {}
    _timer: asyncio.TimerHandle | None = None
    _deadline, _is_in_head, _is_in_body = 0.0, False, False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > most_connections() and self._waiting:
            next(iter(self._waiting))._drop()
        self._wait()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        if self._is_in_body or not self._is_answering():
            self._wait()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_in_head = True

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._is_in_head = False
        self._stop_waiting()
        self._is_in_body, self._deadline = True, self.loop.time() + PATIENCE_SECONDS

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        earned = self._deadline + len(body) / LEAST_BYTES_A_SECOND
        self._deadline = min(earned, self.loop.time() + PATIENCE_SECONDS)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._stop_waiting()
        self._is_in_body = False

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if not self.transport.is_closing() and not self._is_answering():
            self._waiting[self] = None
            if self._is_in_head:  # of a request that came right behind
                self._wait()

    def _is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _wait(self) -> None:
        if self._timer is None:
            self._deadline = self.loop.time() + PATIENCE_SECONDS
            self._timer = self.loop.call_later(PATIENCE_SECONDS, self._check)
        self._waiting.pop(self, None)
        self._waiting[self] = None

    def _check(self) -> None:
        if self.flow.read_paused:  # the service is the slow one
            self._deadline = self.loop.time() + PATIENCE_SECONDS
        if (left := self._deadline - self.loop.time()) > 0.01:
            self._timer = self.loop.call_later(left, self._check)
        else:
            self._drop()

    def _stop_waiting(self) -> None:
        self._waiting.pop(self, None)
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _drop(self) -> None:
        self._stop_waiting()
        self.transport.close()
