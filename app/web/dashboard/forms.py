"""Turns forms into what the API takes, and its complaints into words."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal

from pydantic import ValidationError
from starlette.datastructures import QueryParams

from app.errors import OperatorError


@dataclass(frozen=True)
class Field:
    label: str
    kind: Literal["number", "lines", "objective", "flag"]
    hint: str = ""


SCENARIO_FIELDS = {
    "objective": Field("Rank by", "objective"),
    "n": Field("Length", "number", "10, if left empty"),
    "exclude_seen": Field("Leave out what they have opened", "flag"),
    "filter": Field(
        "Only items that pass", "lines", "A condition a line, as in: 'Drama' IN categories"
    ),
    "category": Field("Only these categories", "lines", "One a line"),
    "exclude_category": Field("Never these categories", "lines", "One a line"),
    "max_per": Field("At most so many alike", "lines", "One a line, as in: categories:3"),
    "exclude": Field("Never these items", "lines", "An id a line"),
    "exclude_type": Field(
        "Leave out after these events", "lines", "A type a line, as in: purchase"
    ),
    "max_age_days": Field("No older than, in days", "number"),
    "temperature": Field("Shuffle", "number", "0 keeps the order; 1 draws each item by its chance"),
    "popularity_discount": Field("Hold back the biggest hits", "number", "From 0 to 1"),
}


def typed(text: str, is_share: bool = False) -> Any:
    """A number or a flag if it is one. Anything else is left for the checks to refuse."""
    with suppress(ValueError, RecursionError):
        if isinstance(
            parsed := json.loads(text.removesuffix("%") if is_share else text), int | float
        ):
            return parsed
    return text


def scenario_from(form: QueryParams, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters that the form does not show are kept, and so are those left as shown."""
    parameters = {name: one for name, one in stored.items() if name != "boosts"}
    shown = scenario_texts(stored)
    for name, field in SCENARIO_FIELDS.items():
        text = form.get(name, "").replace("\r\n", "\n")
        if text == shown[name]:
            continue
        parameters.pop(name, None)
        if lines := [line.strip() for line in text.split("\n") if line.strip()]:
            parameters[name] = lines if field.kind == "lines" else typed(lines[0])
    pairs = zip_longest(form.getlist("boost_filter"), form.getlist("boost_factor"), fillvalue="")
    if boosts := [
        {"filter": text, "factor": typed(factor)} for text, factor in pairs if text.strip()
    ]:
        parameters["boosts"] = boosts
    return parameters


def scenario_texts(parameters: Mapping[str, Any]) -> dict[str, str]:
    def line(one: Any) -> str:
        return " ".join(one.splitlines()) if isinstance(one, str) else json.dumps(one)

    def text(stored: Any) -> str:
        values = [] if stored is None else stored if isinstance(stored, list) else [stored]
        return "\n".join(map(line, values))

    return {name: text(parameters.get(name)) for name in SCENARIO_FIELDS}


def _in_words(problem: Mapping[str, Any]) -> str:
    if problem["type"].startswith(("int_", "float_", "finite_")):
        return f"must be a {'whole ' * problem['type'].startswith('int_')}number"
    return problem["msg"].removeprefix("Value error, ").replace("Input should", "must")


def warning_in_words(warning: str) -> str:
    """The API's warnings name its parameters, and tell how to write a query."""
    name, _, rest = warning.partition(": ")
    labels = {name: field.label for name, field in SCENARIO_FIELDS.items()}
    if heading := (labels | {"similar_to": "Beside the item"}).get(name):
        return f"{heading}: {re.sub('repeat the parameter.*', 'put each on its own line.', rest)}"
    return warning


def complaints(error: ValidationError | OperatorError) -> list[str]:
    if isinstance(error, ValidationError):
        found = [(one["loc"], _in_words(one)) for one in error.errors()]
    else:
        found = [(getattr(error, "place", ()), str(error))]
    said = []
    for place, message in found:
        names = [part for part in place if isinstance(part, str) and part not in ("body", "[key]")]
        labels = (
            SCENARIO_FIELDS[n].label if n in SCENARIO_FIELDS else n.capitalize() for n in names
        )
        said.append(": ".join([*labels, message[:1].upper() + message[1:]]))
    return said
