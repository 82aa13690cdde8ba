"""The SQL that SQLite and PostgreSQL spell differently."""

import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import (
    ARRAY,
    JSON,
    ColumnElement,
    Connection,
    Executable,
    LargeBinary,
    Select,
    Table,
    TableValuedAlias,
    Text,
    any_,
    bindparam,
    func,
    literal_column,
    select,
)

# The driver keeps each statement that it has compiled, and every length of batch is another one.
_SQLITE_ROWS_A_STATEMENT = 200
_MIGRATION_LOCK, _MERGE_LOCK = 0x53797332, 0x53797333


def _is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def clock(connection: Connection) -> ColumnElement[int]:
    """The database's time in microseconds: the one clock that all hosts share."""
    if _is_sqlite(connection):
        return literal_column("CAST((julianday('now') - 2440587.5) * 86400e6 AS INTEGER)")
    return literal_column("CAST(extract(epoch FROM clock_timestamp()) * 1e6 AS BIGINT)")


def prepared(build: Callable[..., Executable]) -> Callable[..., Executable]:
    """Build a query once for each dialect and arguments: that takes longer than a small read."""
    built: dict[Hashable, Executable] = {}

    def query(connection: Connection, *arguments: Hashable) -> Executable:
        if (key := (connection.dialect.name, arguments)) not in built:
            built[key] = build(connection, *arguments)
        return built[key]

    return query


def among(
    connection: Connection, column: ColumnElement[Any], values: Iterable[int | str] | str
) -> ColumnElement[bool]:
    """`column IN values` with one bound parameter. A string names a list that is bound later."""
    name, value = (values, []) if isinstance(values, str) else (None, list(values))
    if _is_sqlite(connection):
        listed = func.json_each(bindparam(name, value, type_=JSON)).table_valued("value")
        return column.in_(select(listed.c.value))
    array = bindparam(name, value, type_=ARRAY(column.type))
    # Shown a shard's keys, the planner may scan the whole log for them. In a subquery they are
    # hidden from it, and it takes the index.
    return column == any_(select(array).scalar_subquery().cast(array.type) if name else array)


def listed_texts(connection: Connection, name: str) -> TableValuedAlias:
    """A list that is bound later, as a table with the column `value`."""
    if _is_sqlite(connection):
        return func.json_each(bindparam(name, type_=JSON)).table_valued("value")
    return func.unnest(bindparam(name, type_=ARRAY(Text))).table_valued("value").render_derived()


def plain_rows(connection: Connection, query: Executable, **parameters: Any) -> list[Any]:
    """The driver's own tuples, which cost half as much as SQLAlchemy's rows."""
    with connection.execute(query, parameters) as result:
        return list(result.cursor.fetchall())


def joined_columns(connection: Connection, rows: Select[*tuple[Any, ...]]) -> Executable:
    """One row, with each column as one value: numbers between commas, names as lines, bytes joined.

    That is several times faster to read than the rows, and other threads can run meanwhile.
    The columns line up with each other, but the rows come in no promised order.
    """
    if _is_sqlite(connection):
        return rows.with_only_columns(*map(_group_concat, rows.selected_columns))
    return select(*map(_string_agg, rows.subquery().c))


def _group_concat(column: ColumnElement[Any]) -> ColumnElement[Any]:
    if isinstance(column.type, LargeBinary):
        return func.group_concat(column, "").cast(LargeBinary)
    if isinstance(column.type, Text):
        return func.group_concat(column + "\n", "")
    return func.group_concat(column)


def _string_agg(column: ColumnElement[Any]) -> ColumnElement[Any]:
    if isinstance(column.type, LargeBinary):
        return func.string_agg(column, b"")
    if isinstance(column.type, Text):
        return func.string_agg(column + "\n", "")
    return func.string_agg(column.cast(Text), ",")


def split_lines(joined: str | None) -> list[str]:
    return (joined or "").split("\n")[:-1]


def split_numbers(joined: str | None, kind: type = np.int64) -> NDArray[Any]:
    return np.fromstring(joined or "", kind, sep=",")


def rows_as_json(connection: Connection, rows: Select[*tuple[Any, ...]]) -> Executable:
    """One value, which is read as a list of lists. Python's SQLite driver gives up Python's lock
    and waits for it again at every row, and each time a request waits too.
    """
    gather, row = (
        (func.json_group_array, func.json_array)
        if _is_sqlite(connection)
        else (func.json_agg, func.json_build_array)
    )
    return rows.with_only_columns(gather(row(*rows.selected_columns), type_=JSON))


def insert_rows(
    connection: Connection,
    table: Table,
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    tail: str = "",
) -> list[Any]:
    """Insert rows in order, many to a statement. `tail` may hold ON CONFLICT and
    RETURNING. Values go straight to the driver: SQLAlchemy's work per row would double the time.
    """
    # The drivers bind None slowly, so a column with no values is written as a plain NULL.
    by_column = dict(zip(columns, zip(*rows, strict=True), strict=False))
    filled = {
        name: column
        for name, column in by_column.items()
        if column[0] is not None or column.count(None) < len(column)
    }
    empty = [name for name in columns if name not in filled]
    target = f"INTO {table.name} ({', '.join([*filled, *empty])})"
    nulls = ", NULL" * len(empty)
    statements: list[tuple[str, tuple[Any, ...]]] = []
    if rows and _is_sqlite(connection):
        marks = f"({','.join('?' * len(filled))}{nulls})"
        step = _SQLITE_ROWS_A_STATEMENT
        for start in range(0, len(rows), step):
            part = [column[start : start + step] for column in filled.values()]
            # Any failure ends the transaction, so SQLite need keep no copy to undo the statement.
            sql = f"INSERT OR FAIL {target} VALUES {','.join([marks] * len(part[0]))} {tail}"
            statements.append((sql, tuple(chain.from_iterable(zip(*part, strict=True)))))
    elif rows:
        kinds = [
            table.c[name].type.compile(connection.dialect).split(" COLLATE")[0] for name in filled
        ]
        arrays = ", ".join(
            f"CAST({'%t' if kind == 'BIGINT' else '%b'} AS {kind}[])" for kind in kinds
        )
        # psycopg packs a list one value at a time, in Python. Integers are quicker as text.
        values = (
            f"{{{json.dumps(column)[1:-1]}}}" if kind == "BIGINT" else list(column)
            for kind, column in zip(kinds, filled.values(), strict=True)
        )
        statements.append(
            (f"INSERT {target} SELECT *{nulls} FROM unnest({arrays}) {tail}", (*values,))
        )

    returned: list[Any] = []
    for sql, parameters in statements:
        result = connection.exec_driver_sql(sql, parameters)
        if result.returns_rows:
            with result:
                returned += result.cursor.fetchall()
    return returned


def end_if_stalled(connection: Connection, seconds: int) -> None:
    """Have the server drop this transaction, and its locks, if the client falls silent in it."""
    if not _is_sqlite(connection):
        connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = '{seconds}s'")


def hold_merges(connection: Connection, alone: bool = False) -> None:
    """No merge then runs beside this transaction. A merge itself needs to be alone."""
    if not _is_sqlite(connection):  # where writers take turns anyway
        function = "pg_advisory_xact_lock" if alone else "pg_advisory_xact_lock_shared"
        connection.exec_driver_sql(f"SELECT {function}({_MERGE_LOCK})")


def lock_for_migration(connection: Connection) -> None:
    if not _is_sqlite(connection):  # where the write transaction is already exclusive
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
