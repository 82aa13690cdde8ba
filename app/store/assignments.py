"""Which arm of an experiment each user is in."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, func, select

from app import times
from app.data.users import Assignments
from app.store.aliases import merged_into
from app.store.dialect import among, hold_merges, insert_rows
from app.store.marks import erasure_times
from app.store.tables import users

_COLUMNS = ("user_id", "arm", "assigned_at", "experiment")
_ASSIGN = """ON CONFLICT (user_id) DO UPDATE SET
    arm = excluded.arm, assigned_at = excluded.assigned_at, experiment = excluded.experiment"""


def assign_by_hash(
    connection: Connection, arms: Mapping[str, tuple[Any, Any]], since: int, only_stored: bool
) -> None:
    """`arms` holds an arm and its experiment for each user id, as dealt at the moment `since`.

    The first assignment stands, and so does an arm that a caller chose.
    """
    hold_merges(connection)
    gone = {
        *merged_into(connection, arms),
        *(u for u, at in erasure_times(connection, arms).items() if at > since),
    }
    if only_stored:
        gone |= arms.keys() - {
            *connection.scalars(
                select(users.c.user_id).where(among(connection, users.c.user_id, arms))
            )
        }
    # A list does not show that an id is an account's.
    rows = [(u, arms[u][0], since, arms[u][1], True) for u in sorted(arms.keys() - gone)]
    tail = f"{_ASSIGN} WHERE users.arm IS NULL OR users.experiment != excluded.experiment"
    insert_rows(connection, users, (*_COLUMNS, "is_anonymous"), rows, tail)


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


def first_assigned_at(connection: Connection, experiment: str) -> int | None:
    dealt = users.c.assigned_at.is_not(None), users.c.experiment == experiment
    return connection.scalar(select(func.min(users.c.assigned_at)).where(*dealt))


def read_assignments(connection: Connection, experiment: str | None) -> Assignments:
    """The users in its arms, and in those that callers chose."""
    is_chosen = users.c.experiment.is_(None)
    query = select(users.c.key, users.c.arm, users.c.assigned_at, ~is_chosen, users.c.events).where(
        users.c.assigned_at.is_not(None), is_chosen | (users.c.experiment == experiment)
    )
    rows: list[Any] = sorted(map(tuple, connection.execute(query)))
    keys, moments, is_dealt, sizes = (
        np.array([row[at] for row in rows], np.int64) for at in (0, 2, 3, 4)
    )
    return Assignments(keys, [row[1] for row in rows], moments, is_dealt > 0, sizes)
