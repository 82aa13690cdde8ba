"""The names of attributes. One stays known for good, so that clearing it breaks no filter."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection

from app.data.attributes import Attributes, Kind, Known, Owner, kind_of, merged
from app.data.records import MAX_ATTRIBUTE_NAMES, MAX_ATTRIBUTES, InvalidRow
from app.store.dialect import insert_rows
from app.store.tables import attribute_names


def known_attributes(connection: Connection) -> Known:
    known: dict[tuple[Owner, str], set[Kind]] = defaultdict(set)
    for owner, name, kind in connection.exec_driver_sql(
        "SELECT owner, name, kind FROM attribute_names"
    ):
        known[owner, name].add(kind)
    return dict(known)


def note_attributes(
    connection: Connection, owner: Owner, batch: Sequence[Mapping[str, Any]]
) -> None:
    rows = {
        (name, kind_of(value)): row
        for row, record in enumerate(batch)
        for name, value in (record.get("attributes") or {}).items()
        if value is not None
    }
    if not rows:
        return
    known = known_attributes(connection)
    new = sorted(
        (owner, name, kind) for name, kind in rows if kind not in known.get((owner, name), ())
    )
    if (
        new
        and len({n for of, n in known if of == owner} | {n for n, _ in rows}) > MAX_ATTRIBUTE_NAMES
    ):
        message = f"all {owner}s together may use {MAX_ATTRIBUTE_NAMES} names"
        raise InvalidRow(rows[new[-1][1:]], "attributes", message)
    insert_rows(
        connection, attribute_names, attribute_names.columns.keys(), new, "ON CONFLICT DO NOTHING"
    )


def merged_within_limit(
    row: int, stored: Attributes | None, sent: Attributes | None
) -> Attributes | None:
    attributes = merged(stored, sent)
    if len(attributes or ()) > MAX_ATTRIBUTES:
        raise InvalidRow(row, "attributes", f"with those stored, there are over {MAX_ATTRIBUTES}")
    return attributes
