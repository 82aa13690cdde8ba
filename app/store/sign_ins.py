"""Who is signed in to the dashboard. Only digests are stored, so a backup opens nothing."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, insert, select

from app import times
from app.store.dialect import among
from app.store.tables import sign_ins


def add_sign_in(connection: Connection, digest: str, expires_at: int) -> None:
    connection.execute(delete(sign_ins).where(sign_ins.c.expires_at <= times.now()))
    connection.execute(insert(sign_ins).values(digest=digest, expires_at=expires_at))


def live_sign_in(connection: Connection, digests: Collection[str]) -> str | None:
    is_live = among(connection, sign_ins.c.digest, digests), sign_ins.c.expires_at > times.now()
    return connection.scalar(select(sign_ins.c.digest).where(*is_live))


def end_sign_in(connection: Connection, digest: str) -> None:
    connection.execute(delete(sign_ins).where(sign_ins.c.digest == digest))
