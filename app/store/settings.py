"""The settings that processes share. Only values that some process has named are stored."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from sqlalchemy import Connection, select, update

from app.data.recipe import Recipe
from app.store.tables import settings

# What shapes the models, and the list defaults of the API that started last.
Kind = Literal["recipe", "lists"]


def stored_values(connection: Connection, kind: Kind, for_update: bool = False) -> dict[str, Any]:
    query = select(settings.c.named).where(settings.c.kind == kind)
    return json.loads(
        connection.execute(query.with_for_update() if for_update else query).scalar_one()
    )


def store_values(connection: Connection, kind: Kind, values: Mapping[str, Any]) -> None:
    named = json.dumps(values, sort_keys=True)
    connection.execute(update(settings).where(settings.c.kind == kind).values(named=named))


def stored_recipe(connection: Connection) -> Recipe:
    return Recipe.model_validate(stored_values(connection, "recipe"))
