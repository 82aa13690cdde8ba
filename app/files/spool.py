"""Holds checked rows on disk until the whole file has passed."""

import marshal
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from typing import IO, Any

BUCKETS, MOST_WEIGHT_HELD = 256, 200_000


class Spool:
    """Gives rows back grouped by a key, and in file order within it.

    A log in time order would touch every user's pages in every transaction.
    """

    def __init__(self, file: IO[bytes], key: str | None) -> None:
        """With no key, all rows keep their order."""
        self._file, self._key = file, itemgetter(key) if key else _no_key
        self._held: list[dict[str, Any]] = []
        self._weight = 0
        self._chunks: dict[int, list[tuple[int, int]]] = defaultdict(list)  # positions and sizes

    def add(self, rows: list[dict[str, Any]]) -> None:
        self._held += rows
        self._weight += sum(map(weight_of, rows))
        if self._weight >= MOST_WEIGHT_HELD:
            self._spill()

    def _spill(self) -> None:
        buckets = defaultdict(list)
        for row in self._held:
            buckets[hash(self._key(row)) % BUCKETS].append(row)
        for bucket, rows in buckets.items():
            self._chunks[bucket].append((self._file.tell(), self._file.write(marshal.dumps(rows))))
        self._held, self._weight = [], 0

    def rows(self) -> Iterator[dict[str, Any]]:
        if self._chunks:
            self._spill()
        yield from sorted(self._held, key=self._key)
        for chunks in self._chunks.values():
            rows: list[dict[str, Any]] = []
            for position, size in chunks:
                self._file.seek(position)
                rows += marshal.loads(self._file.read(size))
                if len(rows) >= MOST_WEIGHT_HELD:
                    yield from sorted(rows, key=self._key)
                    rows = []
            yield from sorted(rows, key=self._key)


def _no_key(_: object) -> str:
    return ""


def weight_of(row: dict[str, Any]) -> int:
    """The row's memory, in plain events."""
    return 1 + len(row.get("vector") or row.get("items") or ()) // 10
