"""Users: who they are, and erasing them."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, delete, select, update

from app.records import User
from app.store.database import AnyRow, Database
from app.store.dialect import among, insert_rows
from app.store.tables import arrivals, events, fits, generations, users


def lock_users(connection: Connection, user_ids: set[str]) -> dict[str, int]:
    """The key of each id, creating users as needed and holding their rows until the commit."""
    tail = "ON CONFLICT (user_id) DO UPDATE SET events = users.events RETURNING user_id, key"
    rows = [(user_id,) for user_id in sorted(user_ids)]
    return dict(insert_rows(connection, users, ("user_id",), rows, tail))


def upsert_users(connection: Connection, batch: Sequence[User]) -> int:
    """Apply the rows in order, and count the distinct users."""
    keys = lock_users(connection, {user["user_id"] for user in batch})
    groups = {user["user_id"]: user["group_id"] for user in batch if "group_id" in user}
    tail = "ON CONFLICT (user_id) DO UPDATE SET group_id = excluded.group_id"
    insert_rows(connection, users, ("user_id", "group_id"), list(groups.items()), tail)
    return len(keys)


def read_users(connection: Connection, user_ids: Collection[str]) -> Sequence[AnyRow]:
    return connection.execute(
        select(users).where(among(connection, users.c.user_id, user_ids))
    ).all()


def read_user(connection: Connection, user_id: str) -> AnyRow | None:
    return connection.execute(select(users).where(users.c.user_id == user_id)).first()


def erase_user(database: Database, user_id: str) -> bool:
    with database.write() as connection:
        # The user's row goes first: that waits for any write or fit of theirs that is under way.
        deletion = delete(users).where(users.c.user_id == user_id)
        user = connection.execute(deletion.returning(users.c.key, users.c.version)).first()
        if user is None:
            return False
        for table in (events, arrivals, fits):
            connection.execute(delete(table).where(table.c.user_key == user.key))
        later_rows = generations.c.later_rows + user.version
        connection.execute(update(generations).values(later_rows=later_rows))
    return True
