"""A result is worked out when asked for while that is quick, and otherwise kept for a while."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from app import times
from app.store.database import UNAVAILABLE, AnyRow, Database
from app.store.results import drop_result, read_result, store_result

QUICK_FOR_A_PAGE, QUICK = times.SECOND // 10, times.SECOND
TOO_SLOW_FOR_A_REQUEST, REST_FACTOR = 10 * times.SECOND, 10
TOO_OLD_FOR_A_PAGE = 10 * times.MINUTE  # which it gets only while no worker runs

Compute = Callable[[], Any]


def latest(database: Database, name: str, compute: Compute, for_page: bool = False) -> Any:
    """A page would rather have the worker's last result than wait for a new one."""
    with database.read() as connection:
        kept = read_result(connection, name)
    if kept and (
        kept.took > TOO_SLOW_FOR_A_REQUEST
        or (kept.took > QUICK and not _is_stale(kept))
        or (for_page and times.now() - kept.computed_at < TOO_OLD_FOR_A_PAGE)
    ):
        return json.loads(kept.value)
    return _renewed(database, name, compute, is_kept=kept is not None)


def renew(database: Database, name: str, compute: Compute) -> None:
    """The worker's part."""
    with database.read() as connection:
        kept = read_result(connection, name)
    if kept is None or _is_stale(kept):
        _renewed(database, name, compute, is_kept=kept is not None)


def _is_stale(kept: AnyRow) -> bool:
    return bool(times.now() - kept.computed_at > REST_FACTOR * kept.took)


def _renewed(database: Database, name: str, compute: Compute, is_kept: bool) -> Any:
    started = times.now()
    value = compute()
    with suppress(*UNAVAILABLE):  # a read-only database still gives its answer
        if (took := times.now() - started) > QUICK_FOR_A_PAGE:
            database.apply(store_result, (name, value, started, took))
        elif is_kept:
            database.apply(drop_result, name)
    return value
