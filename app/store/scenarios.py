"""Stored list parameters. They are kept as they were written."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, select

from app.errors import Conflict, InvalidParameter, suggestion
from app.recommend.parameters import Scenario
from app.recommend.request import Layer
from app.store.dialect import insert_rows
from app.store.results import running_experiment
from app.store.tables import scenarios

_ONE = select(scenarios.c.parameters).where(scenarios.c.name == bindparam("name"))


def store_scenarios(connection: Connection, batch: Sequence[Mapping[str, Any]]) -> int:
    rows = {row["name"]: json.dumps(row["parameters"]) for row in batch}
    tail = "ON CONFLICT (name) DO UPDATE SET parameters = excluded.parameters"
    insert_rows(connection, scenarios, ("name", "parameters"), sorted(rows.items()), tail)
    return len(rows)


def read_scenario(connection: Connection, name: str) -> dict[str, Any] | None:
    return connection.scalar(_ONE, {"name": name})


def read_scenarios(connection: Connection) -> dict[str, dict[str, Any]]:
    return dict(connection.execute(select(scenarios).order_by(scenarios.c.name)).all())


def delete_scenario(connection: Connection, name: str) -> bool:
    if running := running_experiment(connection):
        plan = json.loads(running.plan)
        if any(part.get("scenario") == name for part in (plan, *plan["arms"].values())):
            raise Conflict(f"the experiment {running.name!r} uses this scenario: end it first")
    return connection.execute(delete(scenarios).where(scenarios.c.name == name)).rowcount > 0


def scenario_layer(connection: Connection, name: str, *place: str | int) -> Layer:
    """A list under a scenario that is gone would break its rules, so there is none."""
    if (stored := read_scenario(connection, name)) is None:
        hint = suggestion(name, connection.scalars(select(scenarios.c.name)).all())
        raise InvalidParameter(f"there is no scenario {name!r}.{hint}", *place, "scenario")
    return Scenario.model_validate(stored).layer()
