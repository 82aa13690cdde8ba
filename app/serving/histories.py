"""Users' histories, kept between requests. One is used only if its version is still the user's."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import TTLCache
from sqlalchemy import Connection

from app.data.history import History, Tail, histories_of
from app.data.recipe import VisitRules
from app.store.database import AnyRow
from app.store.log import extend_tail, is_long, read_log, read_tail

MOST_BYTES = 128 * 2**20
ENTRY_BYTES = 8_000  # its Python objects, and the tokens that the transformer keeps beside it
ROW_BYTES = 64  # at most
KEPT_SECONDS = 3_600  # so that an erased user's history does not linger


@dataclass(frozen=True)
class _Entry:
    version: int
    log_rows: int
    rules: VisitRules
    history: History
    tail: Tail | None  # of a long log

    def only_grew_to(self, user: AnyRow) -> bool:
        """Each row added raises the version by one. Deleting rows raises it too."""
        return bool(user.version - self.version == user.log_rows - self.log_rows)


def _size(entry: _Entry) -> int:
    history = entry.history
    rows = len(history) + len(history.weightless) + len(history.seen) + len(history.opinions.items)
    if entry.tail:
        rows = 2 * rows + len(entry.tail.arrivals.items)
    return min(ENTRY_BYTES + ROW_BYTES * rows, MOST_BYTES)


class HistoryCache:
    def __init__(self) -> None:
        self._entries: TTLCache[int, _Entry] = TTLCache(MOST_BYTES, KEPT_SECONDS, getsizeof=_size)
        self._lock = threading.Lock()

    def read(
        self, connection: Connection, users: Sequence[AnyRow], rules: VisitRules
    ) -> dict[int, History]:
        """By key. `users` are rows that this transaction has read."""
        with self._lock:
            self._entries.expire()
            held = {user.key: self._entries.get(user.key) for user in users}
        current: dict[int, _Entry] = {}
        renewed: dict[int, _Entry] = {}
        short = []
        for user in users:
            entry = held[user.key]
            if entry and entry.rules != rules:
                entry = None
            if entry and entry.version >= user.version:
                current[user.key] = entry
            elif is_long(user.log_rows, user.events):
                renewed[user.key] = _read_long(connection, user, rules, entry)
            else:
                short.append(user)
        if short:
            keys = np.array([user.key for user in short])
            histories = histories_of(read_log(connection, keys, rules), keys)
            for user, history in zip(short, histories, strict=True):
                renewed[user.key] = _Entry(user.version, user.log_rows, rules, history, tail=None)
        with self._lock:
            self._entries.update(renewed)
        return {key: entry.history for key, entry in (current | renewed).items()}


def _read_long(
    connection: Connection, user: AnyRow, rules: VisitRules, old: _Entry | None
) -> _Entry:
    if old and old.tail and old.only_grew_to(user):
        tail = extend_tail(connection, old.tail, old.version, rules)
    else:
        tail = read_tail(connection, user.key, rules)
    return _Entry(user.version, user.log_rows, rules, tail.history(rules.gap), tail)
