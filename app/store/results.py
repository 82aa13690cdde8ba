"""Experiments, the reports of past days, and results that take too long to work out each time."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, delete, select, update

from app.data.records import InvalidRow
from app.store.database import AnyRow
from app.store.dialect import insert_rows
from app.store.tables import experiments, list_days, results, settings

RUNNING = experiments.c.ended_at.is_(None)


def lock_experiments(connection: Connection) -> None:
    connection.execute(select(settings).where(settings.c.kind == "lists").with_for_update())


def read_experiments(connection: Connection) -> Sequence[AnyRow]:
    """Newest first."""
    return connection.execute(select(experiments).order_by(experiments.c.started_at.desc())).all()


def read_experiment(connection: Connection, name: str) -> AnyRow | None:
    return connection.execute(select(experiments).where(experiments.c.name == name)).first()


def running_experiment(connection: Connection) -> AnyRow | None:
    return connection.execute(select(experiments).where(RUNNING)).first()


def add_experiments(connection: Connection, batch: Sequence[Mapping[str, Any]]) -> int:
    """One whose name is taken is left out."""
    lock_experiments(connection)
    running = running_experiment(connection)
    names = [running.name] if running else []
    for number, row in enumerate(batch):
        if row.get("ended_at") is None and row["name"] not in names:
            if names:
                raise InvalidRow(number, "ended_at", f"is missing, but {names[0]!r} is running")
            names.append(row["name"])
    rows = [
        (
            row["name"],
            json.dumps(row["plan"] | {"name": row["name"]}),
            row["started_at"],
            row.get("ended_at"),
            row.get("setting"),
            row.get("result") and json.dumps(row["result"]),
        )
        for row in batch
    ]
    tail = "ON CONFLICT DO NOTHING RETURNING 1"
    return len(insert_rows(connection, experiments, experiments.columns.keys(), rows, tail))


def change_experiment(connection: Connection, name: str, **values: Any) -> None:
    connection.execute(update(experiments).where(experiments.c.name == name).values(values))


def read_result(connection: Connection, name: str) -> AnyRow | None:
    return connection.execute(select(results).where(results.c.name == name)).first()


def store_result(connection: Connection, row: tuple[str, Any, int, int]) -> None:
    name, value, computed_at, took = row
    replace = ", ".join(f"{name} = excluded.{name}" for name in results.columns.keys()[1:])
    tail = f"ON CONFLICT (name) DO UPDATE SET {replace}"
    insert_rows(
        connection,
        results,
        results.columns.keys(),
        [(name, json.dumps(value), computed_at, took)],
        tail,
    )


def drop_result(connection: Connection, name: str) -> None:
    connection.execute(delete(results).where(results.c.name == name))


def add_list_days(connection: Connection, batch: Sequence[Mapping[str, Any]]) -> int:
    rows = [(row["day"], json.dumps(row["report"])) for row in batch]
    tail = "ON CONFLICT DO NOTHING RETURNING 1"
    return len(insert_rows(connection, list_days, ("day", "report"), rows, tail))


def past_report_rows(connection: Connection, since: int) -> list[dict[str, Any]]:
    days = select(list_days.c.report).where(list_days.c.day >= since).order_by(list_days.c.day)
    return [row for report in connection.scalars(days) for row in report["rows"]]
