"""Reaches into the objects and lists that JSON and Parquet cells may hold."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from app.files.matching import plain


class Several(list[Any]):
    """One value from each object in a list, such as the lines of an order."""


def dig(value: Any, path: Sequence[str]) -> Any:
    """None if the path leads nowhere."""
    if not path:
        return value
    if type(value) is str and value[:1] in ("{", "["):  # as warehouses export a nested column
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list):
        objects = [part for part in value if isinstance(part, dict)]
        if not all(part.keys() == {"key", "value"} for part in objects):
            return Several(dig(part, path) for part in objects)
        value = {part["key"]: _untyped(part["value"]) for part in objects}
    if not isinstance(value, dict):
        return None
    step, *rest = path
    if step not in value:
        step = next((name for name in value if plain(name) == plain(step)), step)
    return dig(value.get(step), rest)


def _untyped(value: Any) -> Any:
    """GA4 holds a parameter's value in whichever of several fields fits its type."""
    if isinstance(value, dict):
        return next((part for part in value.values() if part is not None), None)
    return value


def one_for_each_item(values: dict[str, Any]) -> Iterator[dict[str, Any]]:
    values = values | {"item_id": Several(values["item_id"])}
    for line in range(len(values["item_id"])):
        yield {
            field: (value[line] if line < len(value) else None) if type(value) is Several else value
            for field, value in values.items()
        }
