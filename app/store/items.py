"""The catalogue."""

import json
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np
from sqlalchemy import Connection, Executable, delete, func, insert, literal, select, update

from app import times
from app.arrays import Ints
from app.data.items import ITEM_FIELDS, Item, may_close_catalogue
from app.data.records import VECTOR_TYPE, InvalidRow
from app.store.attributes import merged_within_limit, note_attributes
from app.store.database import AnyRow, Database
from app.store.dialect import among, insert_rows, prepared, rows_as_json
from app.store.tables import catalogue, items, replaced_vectors

_DESCRIPTION = [field.name for field in ITEM_FIELDS if field.describes]
_BLANK: dict[str, Any] = {field.name: field.blank for field in ITEM_FIELDS}


def catalogue_state(connection: Connection) -> AnyRow:
    return connection.execute(select(catalogue)).one()


def _lock_catalogue(connection: Connection) -> AnyRow:
    return connection.execute(select(catalogue).with_for_update()).one()


@prepared
def _keys_query(connection: Connection, or_shown_only: bool) -> Executable:
    rows = select(items.c.item_id, items.c.key).where(among(connection, items.c.item_id, "ids"))
    return rows_as_json(connection, rows if or_shown_only else rows.where(~items.c.shown_only))


def keys_of_items(
    connection: Connection, item_ids: Set[str], or_shown_only: bool
) -> dict[str, int]:
    if not item_ids:
        return {}
    query = _keys_query(connection, or_shown_only)
    return dict(connection.scalar(query, {"ids": list(item_ids)}) or ())


def ensure_items(
    connection: Connection, used: Set[str], shown: Set[str] = frozenset()
) -> dict[str, int]:
    """The key of each id, creating items as needed. `shown` are those that impressions name."""
    keys = keys_of_items(connection, used, False) | keys_of_items(connection, shown - used, True)
    if not (missing := (used | shown) - keys.keys()):
        return keys
    state = _lock_catalogue(connection)
    version, now = state.version + 1, times.now()
    keys |= keys_of_items(
        connection, missing, True
    )  # only shown so far, or another writer was first
    if at_last_used := missing & used & keys.keys():
        chosen = among(connection, items.c.item_id, at_last_used), items.c.shown_only
        connection.execute(update(items).where(*chosen).values(shown_only=False, version=version))
    new = {id_: key for key, id_ in enumerate(sorted(missing - keys.keys()), state.item_count)}
    rows = [(key, item_id, version, now, item_id not in used) for item_id, key in new.items()]
    insert_rows(connection, items, ("key", "item_id", "version", "created_at", "shown_only"), rows)
    connection.execute(
        update(catalogue).values(
            version=version,
            content_version=version if missing & used else state.content_version,
            item_count=state.item_count + len(new),
        )
    )
    return keys | new


def upsert_items(connection: Connection, batch: Sequence[Item]) -> int:
    """Apply the rows in order, and count the distinct items."""
    state, now = _lock_catalogue(connection), times.now()
    version, count = state.version + 1, state.item_count
    named = among(connection, items.c.item_id, {item["item_id"] for item in batch})
    before = {row.item_id: row._asdict() for row in connection.execute(select(items).where(named))}
    rows, posted = dict(before), {"posted": True, "shown_only": False, "version": version}
    note_attributes(connection, "item", batch)
    for number, item in enumerate(batch):
        if (row := rows.get(item["item_id"])) is None:
            row = _BLANK | {"item_id": item["item_id"], "key": count, "created_at": now}
            count += 1
        if row["deleted"]:  # posting brings it back, unless a file says `deleted` again
            row = row | {"deleted": False, "available": True}
        changes = _as_stored(item) | posted
        if "attributes" in item:
            changes["attributes"] = merged_within_limit(
                number, row["attributes"], item["attributes"]
            )
        rows[item["item_id"]] = row | changes

    columns = items.columns.keys()
    replace = ", ".join(f"{name} = excluded.{name}" for name in columns[2:])
    values = [[_for_driver(row[name]) for name in columns] for row in rows.values()]
    insert_rows(connection, items, columns, values, f"ON CONFLICT (key) DO UPDATE SET {replace}")

    dimensions = _common_dimensions(connection, batch, state.dimensions)
    if dimensions != state.dimensions:
        old = [(state.space, row["key"], row["vector"]) for row in before.values() if row["vector"]]
        insert_rows(connection, replaced_vectors, replaced_vectors.columns.keys(), old)
    is_news = any(_is_news(before.get(item_id), row, now) for item_id, row in rows.items())
    posted_in_earnest = (rows[item["item_id"]] for item in batch if may_close_catalogue(item))
    is_any_offered = any(row["available"] and not row["deleted"] for row in posted_in_earnest)
    connection.execute(
        update(catalogue).values(
            version=version,
            content_version=version if is_news else state.content_version,
            item_count=count,
            curated=state.curated or is_any_offered,
            dimensions=dimensions,
            space=state.space + (dimensions != state.dimensions),
        )
    )
    return len(rows)


def _as_stored(item: Item) -> dict[str, Any]:
    """The fields that it names. Null, and empty text or lists, are blank."""
    stored: dict[str, Any] = {}
    for field in ITEM_FIELDS:
        if field.name not in item:
            continue
        value = item[field.name]
        if value in (None, "", []):
            value = field.blank
        elif field.kind == "numbers":
            value = np.array(value, VECTOR_TYPE).tobytes()
        elif field.kind == "texts":
            value = list(dict.fromkeys(value))
        stored[field.name] = value
    return stored


def _for_driver(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict) else value


def item_values(row: Mapping[str, Any]) -> dict[str, Any]:
    """A stored row's fields, with vectors as lists of numbers."""
    values = {field.name: row[field.name] for field in ITEM_FIELDS}
    for field in ITEM_FIELDS:
        if field.kind == "numbers" and values[field.name] is not None:
            values[field.name] = np.frombuffer(values[field.name], VECTOR_TYPE).tolist()
    return values


def _is_news(before: Mapping[str, Any] | None, after: Mapping[str, Any], now: int) -> bool:
    """Whether the models have anything to learn. They may hold nothing on a retired item."""

    def is_retired(row: Mapping[str, Any]) -> bool:
        has_expired = row["expires_at"] is not None and row["expires_at"] <= now
        return row["deleted"] or not row["available"] or has_expired

    if before is None or any(before[name] != after[name] for name in _DESCRIPTION):
        return True
    return is_retired(before) and not is_retired(after)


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
    version, has_vector = state.version + 1, items.c.vector.is_not(None)
    old = select(literal(state.space), items.c.key, items.c.vector).where(has_vector)
    connection.execute(insert(replaced_vectors).from_select(replaced_vectors.columns.keys(), old))
    connection.execute(update(items).where(has_vector).values(vector=None, version=version))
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


def unposted_share(connection: Connection, keys: Ints) -> float:
    """Of these keys, which may repeat."""
    chosen = among(connection, items.c.key, set(keys.tolist())), ~items.c.posted, ~items.c.deleted
    unposted = connection.scalars(select(items.c.key).where(*chosen)).all()
    return float(np.isin(keys, unposted).mean()) if len(keys) else 0.0


def read_item(connection: Connection, item_id: str) -> AnyRow | None:
    return connection.execute(
        select(items).where(items.c.item_id == item_id, ~items.c.deleted)
    ).first()


def items_since(connection: Connection, version: int, names: Sequence[str]) -> dict[str, list[Any]]:
    """These columns of the items changed after a catalogue version, in the order of the first."""
    query = select(*items.c[tuple(names)]).where(items.c.version > version)
    # Sorted here: an ORDER BY makes SQLite scan every item instead of using the version index.
    rows = sorted(connection.execute(query), key=lambda row: row[0])
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def titles_since(connection: Connection, version: int) -> Sequence[AnyRow]:
    query = select(*items.c["key", "version", "item_id", "title"])
    return connection.execute(query.where(items.c.version > version)).all()


def vectors_since(connection: Connection, version: int) -> dict[int, bytes | None]:
    """Of the items changed after a catalogue version, by key."""
    query = select(items.c.key, items.c.vector).where(items.c.version > version)
    return dict(connection.execute(query).all())


def vectors_of_replaced_space(connection: Connection, space: int) -> dict[int, bytes | None]:
    query = select(*replaced_vectors.c["item_key", "vector"])
    return dict(connection.execute(query.where(replaced_vectors.c.space == space)).all())


def drop_replaced_vectors(connection: Connection, served_space: int) -> None:
    connection.execute(delete(replaced_vectors).where(replaced_vectors.c.space < served_space))


def titles_of(connection: Connection, keys: list[int]) -> dict[int, str]:
    """Of these items, where they have one."""
    query = select(items.c.key, items.c.title).where(items.c.title.is_not(None))
    return dict(connection.execute(query.where(among(connection, items.c.key, keys))).all())


def listable_count(connection: Connection, now: int) -> int:
    is_offered = items.c.posted if catalogue_state(connection).curated else ~items.c.shown_only
    is_live = items.c.available, ~items.c.deleted, func.coalesce(items.c.expires_at, now + 1) > now
    return connection.execute(select(func.count()).where(is_offered, *is_live)).scalar_one()
