"""Stores served lists off the requests' path. A crash loses those of the last moments."""

import logging
import threading
from collections import deque
from collections.abc import Iterable

from app.data.records import MAX_BATCH
from app.data.served import ServedList
from app.store.database import UNAVAILABLE, Database, cause
from app.store.postgresql import UnstorableText
from app.store.served import record_lists

FLUSH_SECONDS = 0.5
MOST_WAITING = 100_000  # while the database takes no writes; then the oldest are dropped

logger = logging.getLogger(__name__)


class Recorder:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: deque[ServedList] = deque(maxlen=MOST_WAITING)
        self._timer: threading.Timer | None = None
        self._arming, self._flushing = threading.Lock(), threading.Lock()

    def add(self, lists: Iterable[ServedList]) -> None:
        self._waiting.extend(lists)
        with self._arming:
            if self._waiting and self._timer is None:
                self._timer = threading.Timer(FLUSH_SECONDS, self._flush_or_wait)
                self._timer.daemon = True
                self._timer.start()

    def flush(self) -> None:
        with self._flushing:
            while count := min(len(self._waiting), MAX_BATCH):
                batch = [self._waiting.popleft() for _ in range(count)]
                try:
                    self._database.apply(record_lists, batch)
                except UNAVAILABLE:
                    self._waiting.extendleft(reversed(batch))
                    raise

    def try_flush(self) -> None:
        try:
            self.flush()
        except (*UNAVAILABLE, UnstorableText) as error:
            logger.warning("lists are not recorded yet: %s", cause(error))

    def _flush_or_wait(self) -> None:
        try:
            self.try_flush()
        finally:
            with self._arming:
                self._timer = None
            self.add(())
