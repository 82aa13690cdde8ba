"""Finds users by a part of their id."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, func, or_, select, true

from app.store.database import AnyRow
from app.store.dialect import joined_columns, plain_rows, split_numbers
from app.store.tables import users


def _holds(text: str) -> ColumnElement[bool]:
    if not (text := text.strip()):
        return true()
    # SQL folds case for ASCII only, so the usual spellings of other scripts are tried as well.
    spellings = {text} if text.isascii() else {text, text.lower(), text.capitalize(), text.upper()}
    return or_(*(users.c.user_id.icontains(one, autoescape=True) for one in spellings))


def matching_user_keys(connection: Connection, text: str) -> Sequence[int]:
    found = joined_columns(connection, select(users.c.key).where(_holds(text)))
    return split_numbers(plain_rows(connection, found)[0][0]).tolist()


def find_users(
    connection: Connection, text: str, by_events: bool, n: int, offset: int
) -> tuple[Sequence[AnyRow], int]:
    """A page of those with the most events or else the latest, and how many there are."""
    found = _holds(text)
    order = (users.c.events if by_events else users.c.last_event_at).desc().nulls_last()
    page = (
        select(*users.c["user_id", "events", "last_event_at"])
        .where(found)
        .order_by(order, users.c.user_id)
    )
    total = connection.execute(select(func.count()).select_from(users).where(found)).scalar_one()
    return connection.execute(page.limit(n).offset(offset)).all(), total
