"""Ids that have been merged into another. Each points straight at the id that stands."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Executable, delete, select

from app.store.dialect import among, hold_merges, prepared, rows_as_json
from app.store.tables import merges


@prepared
def _query(connection: Connection, by: str) -> Executable:
    rows = select(merges.c.user_id, merges.c.into_id).where(among(connection, merges.c[by], "ids"))
    return rows_as_json(connection, rows)


def merged_into(connection: Connection, user_ids: Collection[str]) -> dict[str, str]:
    """For those of the ids that have been merged."""
    return dict(connection.scalar(_query(connection, "user_id"), {"ids": list(user_ids)}) or ())


def aliases_of(connection: Connection, user_ids: Collection[str]) -> dict[str, str]:
    """Likewise, for all that have been merged into any of these."""
    return dict(connection.scalar(_query(connection, "into_id"), {"ids": list(user_ids)}) or ())


def standing_id(connection: Connection, user_id: str) -> str:
    return merged_into(connection, [user_id]).get(user_id, user_id)


def reclaim(connection: Connection, account_ids: Collection[str]) -> None:
    """These prove to be accounts, so whoever merged one with the write key had only guessed it."""
    claimed = among(connection, merges.c.user_id, account_ids), merges.c.by_write_key
    connection.execute(delete(merges).where(*claimed))


def redirected(connection: Connection, batch: Sequence[Any]) -> Sequence[Any]:
    """The rows under the ids that stand, which then holds until the commit. Call it first."""
    hold_merges(connection)
    into = merged_into(connection, {row["user_id"] for row in batch})
    if not into:
        return batch
    return [
        row | {"user_id": into[sent_as], "sent_as": sent_as}
        if (sent_as := row["user_id"]) in into
        else row
        for row in batch
    ]
