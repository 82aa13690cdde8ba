"""The catalogue."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, Executable, func, or_, select, update

from app import times
from app.arrays import Ints
from app.data.records import VECTOR_TYPE, InvalidRow, Item
from app.store.database import AnyRow, Database
from app.store.dialect import among, insert_rows, prepared, rows_as_json
from app.store.tables import catalogue, items

_DESCRIPTION = ("title", "categories", "vector")
_BLANK: dict[str, Any] = dict.fromkeys((*_DESCRIPTION, "published_at", "expires_at")) | {
    "posted": False,
    "available": True,
    "deleted": False,
}


def catalogue_state(connection: Connection) -> AnyRow:
    return connection.execute(select(catalogue)).one()


def _lock_catalogue(connection: Connection) -> AnyRow:
    return connection.execute(select(catalogue).with_for_update()).one()


@prepared
def _keys_query(connection: Connection) -> Executable:
    rows = select(items.c.item_id, items.c.key).where(among(connection, items.c.item_id, "ids"))
    return rows_as_json(connection, rows)


def _keys(connection: Connection, item_ids: Collection[str]) -> dict[str, int]:
    return dict(connection.scalar(_keys_query(connection), {"ids": list(item_ids)}) or ())


def ensure_items(connection: Connection, item_ids: set[str]) -> tuple[dict[str, int], bool]:
    """The key of each id, and whether any item had to be created."""
    keys = _keys(connection, item_ids)
    if len(keys) == len(item_ids):
        return keys, False
    state = _lock_catalogue(connection)
    keys |= _keys(connection, item_ids - keys.keys())  # another writer may have been first
    new = {id_: key for key, id_ in enumerate(sorted(item_ids - keys.keys()), state.item_count)}
    version, now = state.version + 1, times.now()
    rows = [(key, item_id, version, now) for item_id, key in new.items()]
    insert_rows(connection, items, ("key", "item_id", "version", "created_at"), rows)
    count = state.item_count + len(new)
    connection.execute(
        update(catalogue).values(version=version, content_version=version, item_count=count)
    )
    return keys | new, True


def upsert_items(connection: Connection, batch: Sequence[Item]) -> int:
    """Apply the rows in order, and count the distinct items."""
    state = _lock_catalogue(connection)
    version, count, described = state.version + 1, state.item_count, False
    named = among(connection, items.c.item_id, {item["item_id"] for item in batch})
    rows = {row.item_id: row._asdict() for row in connection.execute(select(items).where(named))}
    for item in batch:
        row = rows.get(item["item_id"])
        if row is None:
            row = rows[item["item_id"]] = _BLANK | {"key": count, "created_at": times.now()}
            count += 1
        changes = _changes(item, was_deleted=row["deleted"])
        described |= any(changes[name] != row[name] for name in _DESCRIPTION if name in changes)
        # Only a file can say `deleted`.
        row.update({"deleted": False} | changes, posted=True, version=version)

    for row in rows.values():
        row["categories"] = json.dumps(row["categories"]) if row["categories"] else None
    columns = items.columns.keys()
    replace = ", ".join(f"{name} = excluded.{name}" for name in columns[2:])
    values = [[row[name] for name in columns] for row in rows.values()]
    insert_rows(connection, items, columns, values, f"ON CONFLICT (key) DO UPDATE SET {replace}")

    dimensions = _common_dimensions(connection, batch, state.dimensions)
    connection.execute(
        update(catalogue).values(
            version=version,
            content_version=version
            if described or count > state.item_count
            else state.content_version,
            item_count=count,
            curated=state.curated
            or any(row["available"] > row["deleted"] for row in rows.values()),
            dimensions=dimensions,
            space=state.space + (dimensions != state.dimensions),
        )
    )
    return len(rows)


def _changes(item: Item, was_deleted: bool) -> dict[str, Any]:
    changes: dict[str, Any] = dict(item)
    if changes.get("vector") is not None:
        changes["vector"] = np.array(changes["vector"], VECTOR_TYPE).tobytes()
    if changes.get("title") == "":
        changes["title"] = None
    if "categories" in changes:
        changes["categories"] = list(dict.fromkeys(changes["categories"] or ())) or None
    if was_deleted or "available" in changes:
        changes["available"] = changes.get("available") is not False
    return changes


def _common_dimensions(connection: Connection, batch: Sequence[Item], before: int) -> int:
    """The length that all supplied vectors share now that the batch is written."""
    lengths = {row: len(vector) for row, item in enumerate(batch) if (vector := item.get("vector"))}
    if not lengths or set(lengths.values()) == {before}:
        return before
    first = next(iter(lengths.values()))
    differs = func.length(items.c.vector) != first * VECTOR_TYPE.itemsize
    connection.execute(update(items).where(differs, items.c.deleted).values(vector=None))
    if connection.scalar(select(items.c.key).where(differs).limit(1)) is None:
        return first
    expected = before or first
    row = next(row for row, length in lengths.items() if length != expected)
    raise InvalidRow(
        row, "vector", f"has {lengths[row]} dimensions, but other items have {expected}"
    )


def supplied_dimensions(connection: Connection) -> int:
    size = select(func.length(items.c.vector)).where(items.c.vector.is_not(None), ~items.c.deleted)
    return (connection.scalar(size.limit(1)) or 0) // VECTOR_TYPE.itemsize


def clear_vectors(connection: Connection) -> None:
    """Start a new vector space. Lists keep to the old one until it has been fitted."""
    state = _lock_catalogue(connection)
    version = state.version + 1
    connection.execute(
        update(items).where(items.c.vector.is_not(None)).values(vector=None, version=version)
    )
    changes = {
        "version": version,
        "content_version": version,
        "dimensions": 0,
        "space": state.space + 1,
    }
    connection.execute(update(catalogue).values(changes))


def delete_item(database: Database, item_id: str) -> bool:
    """The row stays, because visits that held the item still count."""
    with database.write() as connection:
        version = _lock_catalogue(connection).version + 1
        deletion = update(items).where(items.c.item_id == item_id, ~items.c.deleted)
        found = connection.execute(deletion.values(deleted=True, version=version)).rowcount > 0
        connection.execute(update(catalogue).values(version=version))
    return found


def read_item(connection: Connection, item_id: str) -> AnyRow | None:
    return connection.execute(
        select(items).where(items.c.item_id == item_id, ~items.c.deleted)
    ).first()


def items_since(connection: Connection, version: int, *columns: str) -> Sequence[AnyRow]:
    """The chosen columns of the items changed after a catalogue version, in key order."""
    known = {**dict(items.c.items()), "has_vector": items.c.vector.is_not(None).label("has_vector")}
    query = select(items.c.key, *(known[name] for name in columns)).where(items.c.version > version)
    # Sorted here: an ORDER BY makes SQLite scan every item instead of using the version index.
    return sorted(connection.execute(query), key=lambda row: row[0])


def titles_of(connection: Connection, keys: list[int]) -> dict[int, str | None]:
    query = select(items.c.key, items.c.title).where(among(connection, items.c.key, keys))
    return dict(connection.execute(query).all())


def search_items(connection: Connection, text: str) -> Ints:
    """The keys of the items whose title or id holds the text."""
    # SQL folds case for ASCII only, so the usual spellings of other scripts are tried as well.
    spellings = (
        {text, text.lower(), text.capitalize(), text.upper()} if not text.isascii() else {text}
    )
    columns = items.c.title, items.c.item_id
    found = or_(
        *(column.icontains(one, autoescape=True) for column in columns for one in spellings)
    )
    return np.array(connection.scalars(select(items.c.key).where(found)).all(), np.int64)
