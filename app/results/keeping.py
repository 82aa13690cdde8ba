"""A result is worked out when asked for while that is quick, and otherwise kept for a while."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from app import times
from app.store.database import UNAVAILABLE, AnyRow, Database
from app.store.results import drop_result, read_result, store_result

QUICK, TOO_SLOW_FOR_A_REQUEST = times.SECOND, 10 * times.SECOND
REST_FACTOR = 10

Compute = Callable[[], Any]


def latest(database: Database, name: str, compute: Compute) -> Any:
    with database.read() as connection:
        kept = read_result(connection, name)
    if kept and (kept.took > TOO_SLOW_FOR_A_REQUEST or not _is_stale(kept)):
        return json.loads(kept.value)
    return _renewed(database, name, compute, is_kept=kept is not None)


def renew_if_slow(database: Database, name: str, compute: Compute) -> None:
    """The worker's part."""
    with database.read() as connection:
        kept = read_result(connection, name)
    if kept and kept.took > TOO_SLOW_FOR_A_REQUEST and _is_stale(kept):
        _renewed(database, name, compute, is_kept=True)


def _is_stale(kept: AnyRow) -> bool:
    return bool(times.now() - kept.computed_at > REST_FACTOR * kept.took)


def _renewed(database: Database, name: str, compute: Compute, is_kept: bool) -> Any:
    started = times.now()
    value = compute()
    with suppress(*UNAVAILABLE):  # a read-only database still gives its answer
        if (took := times.now() - started) > QUICK:
            database.apply(store_result, (name, value, started, took))
        elif is_kept:
            database.apply(drop_result, name)
    return value
