"""Which arm of an experiment each user is in."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, func, select, update

from app import times
from app.data.users import Assignments
from app.store.dialect import insert_rows
from app.store.tables import generations, users

_COLUMNS = ("user_id", "arm", "assigned_at", "experiment")
_ASSIGN = """ON CONFLICT (user_id) DO UPDATE SET
    arm = excluded.arm, assigned_at = excluded.assigned_at, experiment = excluded.experiment"""


def assign_by_hash(connection: Connection, arms: Mapping[str, str], experiment: str) -> None:
    """`arms` is by user id. The first assignment stands, and so does an arm that a caller chose."""
    rows = [(user_id, arms[user_id], times.now(), experiment, True) for user_id in sorted(arms)]
    tail = f"{_ASSIGN} WHERE users.arm IS NULL OR users.experiment != excluded.experiment"
    insert_rows(connection, users, (*_COLUMNS, "is_anonymous"), rows, tail)  # a list names nobody


def assign_by_caller(
    connection: Connection, batch: Sequence[Mapping[str, Any]], before: Sequence[Any]
) -> None:
    """`before` holds the users' stored rows. Naming the same arm again keeps its time."""
    stored = {user.user_id: tuple(getattr(user, name) for name in _COLUMNS) for user in before}
    rows = dict(stored)
    for user in batch:
        user_id, arm, assigned_at, _ = rows[user["user_id"]]
        if "arm" in user and (user["arm"] != arm or user.get("assigned_at") is not None):
            assigned_at = times.now() if user.get("assigned_at") is None else user["assigned_at"]
            rows[user_id] = (
                user_id,
                user["arm"],
                user["arm"] and assigned_at,
                user.get("experiment"),
            )
    if changed := [row for user_id, row in rows.items() if row != stored[user_id]]:
        insert_rows(connection, users, _COLUMNS, changed, _ASSIGN)
        stale = update(generations).where(generations.c.job == "returns")
        connection.execute(stale.values(later_rows=generations.c.later_rows + len(changed)))


def _in_current_arms(connection: Connection) -> ColumnElement[bool]:
    """Callers' own arms, and the latest experiment's. Older ones have lost members to it."""
    hashed = select(users.c.experiment).where(
        users.c.assigned_at.is_not(None), users.c.experiment.is_not(None)
    )
    latest = connection.scalar(hashed.order_by(users.c.assigned_at.desc()).limit(1))
    return users.c.assigned_at.is_not(None) & (
        users.c.experiment.is_(None) | (users.c.experiment == latest)
    )


def assigned_size(connection: Connection) -> int:
    """The assigned users and their rows, which is what comparing the arms costs."""
    query = select(func.sum(users.c.log_rows + 1)).where(users.c.assigned_at.is_not(None))
    return int(connection.scalar(query) or 0)


def read_assignments(connection: Connection) -> Assignments:
    query = select(users.c.key, users.c.arm, users.c.assigned_at, users.c.experiment).where(
        _in_current_arms(connection)
    )
    rows = sorted(map(tuple, connection.execute(query)))
    keys, moments = (np.array([row[column] for row in rows], np.int64) for column in (0, 2))
    return Assignments(
        keys, [row[1] for row in rows], moments, frozenset(row[1] for row in rows if row[3])
    )
