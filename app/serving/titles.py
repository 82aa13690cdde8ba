"""Titles and ids to search in. SQL cannot fold them alike on both databases."""

import threading

import numpy as np
from sqlalchemy import Connection

from app.arrays import Ints
from app.data.search import matching, plain
from app.store.items import titles_since
from app.store.snapshot import Snapshot


class TitleIndex:
    """Empty until the first search, and then brought up to date by each."""

    def __init__(self) -> None:
        self._texts: list[str] = []  # by item key
        self._version, self._lock = 0, threading.Lock()

    def search(self, snapshot: Snapshot, connection: Connection, text: str) -> Ints:
        with self._lock:
            if snapshot.versions.catalogue > self._version:
                self._update(connection)
            keys = np.array(matching(self._texts, text), np.int64)
        return keys[keys < len(snapshot.catalogue)]

    def _update(self, connection: Connection) -> None:
        rows = titles_since(connection, self._version)
        self._texts += [""] * (max((row[0] + 1 for row in rows), default=0) - len(self._texts))
        for key, version, item_id, title in rows:
            self._texts[key] = plain(f"{title or ''} {item_id}")
            self._version = max(self._version, version)
