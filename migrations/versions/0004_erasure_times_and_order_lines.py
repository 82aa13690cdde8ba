"""An erasure has a time, an event's identity includes its item, and workers report in."""

import time
from hashlib import blake2b

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

USERS_AT_ONCE = 1_000


def upgrade() -> None:
    op.add_column("erasures", sa.Column("erased_at", sa.BigInteger))
    for name in ("worker_seen_at", "caught_up_at"):
        op.add_column("jobs", sa.Column(name, sa.BigInteger))
    _date_erasures(op.get_bind())
    _add_items_to_identities(op.get_bind())


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)


def _date_erasures(connection: sa.Connection) -> None:
    """Their times were not kept. Each gets the latest that it could have had."""
    marks = connection.scalars(sa.text("SELECT DISTINCT user_mark FROM erasures"))
    moments = dict.fromkeys(marks, time.time_ns() // 1000)
    if not moments:
        return
    for key, user_id in connection.execute(sa.text("SELECT key, user_id FROM users")).all():
        if (mark := _hash(user_id)) not in moments:
            continue
        for table in ("events", "arrivals"):  # they have come back
            first = sa.text(f"SELECT min(time) FROM {table} WHERE user_key = :key")
            if (moment := connection.scalar(first, {"key": key})) is not None:
                moments[mark] = min(moments[mark], moment)
    connection.execute(
        sa.text("INSERT INTO erasures (user_mark, row_mark, erased_at) VALUES (:mark, 0, :moment)"),
        [{"mark": mark, "moment": moment} for mark, moment in moments.items()],
    )


def _add_items_to_identities(connection: sa.Connection) -> None:
    named = sa.text(
        """SELECT user_key, identity, event_id, item_id
        FROM events JOIN items ON items.key = item_key
        WHERE event_id IS NOT NULL AND user_key BETWEEN :first AND :last"""
    )
    rename = sa.text("UPDATE events SET identity = :new WHERE user_key = :user AND identity = :old")
    keys = connection.scalars(sa.text("SELECT key FROM users ORDER BY key")).all()
    for start in range(0, len(keys), USERS_AT_ONCE):
        part = keys[start : start + USERS_AT_ONCE]
        changes = [
            {"user": user, "old": old, "new": _hash(f"{event_id}\0{item_id}")}
            for user, old, event_id, item_id in connection.execute(
                named, {"first": part[0], "last": part[-1]}
            )
        ]
        if changes:
            connection.execute(rename, changes)
