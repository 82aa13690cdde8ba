"""The rows that callers send, and the rules that their values obey. Items are in items.py."""

import re
from datetime import datetime
from typing import Annotated, Any, NotRequired, Required

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field, PlainValidator, with_config
from typing_extensions import TypedDict

from app import times

VECTOR_TYPE = np.dtype("<f4")  # how a supplied vector is stored

MAX_BATCH = 10_000
MAX_ID_LENGTH = 512
MAX_TITLE_LENGTH = 2_000
MAX_CATEGORIES = 200
MAX_ATTRIBUTES, MAX_ATTRIBUTE_NAMES = 100, 1_000  # of one item or user; of all
MAX_ATTRIBUTE_NAME_LENGTH = 100
MAX_DIMENSIONS = 4_096
MAX_ARRIVAL_ITEMS, MAX_BATCH_ITEMS = 10_000, 500_000
MAX_WEIGHT = MAX_RATING = 1e9
MAX_DURATION_SECONDS = 366 * 86_400

# What databases, spreadsheets and scripts write where a value is missing. NA may well be an id.
PLACEHOLDERS = frozenset(
    {"NULL", "null", "\\N", "None", "nan", "NaN", "NaT", "<NA>", "#N/A", "undefined", "(not set)"}
    | {"[object Object]"}
)

_STARTED_SECONDS = times.now() // times.SECOND
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class InvalidRow(ValueError):
    """A row that is well formed but conflicts with other rows or with what is stored."""

    def __init__(self, row: int, field: str, message: str) -> None:
        super().__init__(message)
        self.row, self.field = row, field


def _name(value: object) -> str:
    if type(value) is not str:
        if type(value) is not int:
            raise ValueError("must be text or an integer")
        value = str(value)
    if not 0 < len(value) <= MAX_ID_LENGTH:
        raise ValueError(f"must be 1 to {MAX_ID_LENGTH} characters long")
    if not value.isprintable() and _CONTROL.search(value):
        raise ValueError("must not hold control characters or lone surrogates")
    return value


def _id(value: object) -> str:
    if value == "." or value == "..":
        raise ValueError("must not be '.' or '..', which HTTP clients remove from a path")
    return _name(value)


def _title(value: str) -> str:
    if _UNSTORABLE.search(value):
        raise ValueError("must not hold NUL or lone surrogates")
    return value


def _attribute(value: Any) -> Any:
    if isinstance(value, list) and len(value) <= MAX_CATEGORIES:
        return list(map(_name, value))
    if isinstance(value, str) and len(value) <= MAX_TITLE_LENGTH:
        return _title(value)
    if value is None or (isinstance(value, int | float) and abs(value) < 1e300):
        return value
    raise ValueError(
        f"must be a finite number, true, false, text of up to {MAX_TITLE_LENGTH} characters, or a "
        f"list of up to {MAX_CATEGORIES} texts"
    )


def _attribute_name(value: object) -> str:
    if len(name := _name(value)) > MAX_ATTRIBUTE_NAME_LENGTH:
        raise ValueError(f"must be at most {MAX_ATTRIBUTE_NAME_LENGTH} characters long")
    return name


def _event_time(value: object) -> int:
    if type(value) is int and 0 <= value <= _STARTED_SECONDS:  # the bulk of any log
        return value * times.SECOND
    instant = times.parse(value)
    if instant < 0:
        raise ValueError("is before 1970")
    if instant > times.now() + times.DAY:
        raise ValueError(f"{times.to_text(instant)} is more than a day ahead")
    return instant


def _unit_length(values: list[float]) -> list[float]:
    vector = np.array(values)
    largest = np.abs(vector).max()
    if largest == 0:
        raise ValueError("is all zeros, so it has no direction")
    # A vector that is unit length already keeps its digits, so that it survives a round trip.
    if largest <= 1 and abs(np.linalg.norm(vector) - 1) < 2e-7:
        return values
    vector /= largest  # so that the squares neither overflow nor vanish
    return (vector / np.linalg.norm(vector)).tolist()


_NameInput = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)] | int
Name = Annotated[str, PlainValidator(_name, json_schema_input_type=_NameInput)]
Id = Annotated[str, PlainValidator(_id, json_schema_input_type=_NameInput)]
Time = Annotated[int, PlainValidator(times.parse, json_schema_input_type=datetime | float)]
EventTime = Annotated[int, PlainValidator(_event_time, json_schema_input_type=datetime | float)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Weight = Annotated[Number, Field(ge=0, le=MAX_WEIGHT)]
SignedWeight = Annotated[Number, Field(ge=-MAX_WEIGHT, le=MAX_WEIGHT)]  # below 0: a dislike
Rating = Annotated[Number, Field(ge=-MAX_RATING, le=MAX_RATING)]
Duration = Annotated[Number, Field(ge=0, le=MAX_DURATION_SECONDS)]
Title = Annotated[str, Field(max_length=MAX_TITLE_LENGTH), AfterValidator(_title)]
Categories = Annotated[list[Name], Field(max_length=MAX_CATEGORIES, fail_fast=True)]
Vector = Annotated[
    list[Number],
    Field(min_length=1, max_length=MAX_DIMENSIONS, fail_fast=True),
    AfterValidator(_unit_length),
]

Attributes = Annotated[
    dict[
        Annotated[str, AfterValidator(_attribute_name)],
        Annotated[
            Any,
            PlainValidator(
                _attribute, json_schema_input_type=bool | float | str | list[str] | None
            ),
        ],
    ],
    Field(max_length=MAX_ATTRIBUTES),
]
FilterText = Annotated[str, AfterValidator(_title)]

no_unknown_fields = with_config(ConfigDict(extra="forbid"))


@no_unknown_fields
class User(TypedDict, total=False):
    """A field left out keeps its value, and null clears it."""

    user_id: Required[Id]
    group_id: Name | None
    arm: Name | None
    assigned_at: EventTime | None
    attributes: Attributes | None
    filter: FilterText | None


@no_unknown_fields
class Merge(TypedDict):
    """The first id's history, and whatever arrives for it later, becomes the second's."""

    user_id: Id
    into: Id


class DatedMerge(Merge):
    merged_at: NotRequired[EventTime]
    by_write_key: NotRequired[bool]


@no_unknown_fields
class Event(TypedDict, total=False):
    """One interaction. Events are grouped into visits by the visit gap."""

    user_id: Required[Id]
    item_id: Required[Id]
    timestamp: EventTime | None
    event_type: Name | None
    weight: SignedWeight | None
    rating: Rating | None
    duration: Duration | None
    event_id: Name | None
    list_id: Name | None


@no_unknown_fields
class Arrival(TypedDict, total=False):
    """One whole visit. Arrivals are never merged, however close."""

    user_id: Required[Id]
    items: Required[Annotated[list[Id], Field(max_length=MAX_ARRIVAL_ITEMS, fail_fast=True)]]
    timestamp: EventTime | None
    weights: Annotated[list[Weight], Field(max_length=MAX_ARRIVAL_ITEMS, fail_fast=True)] | None
    ended_at: EventTime | None
    event_id: Name | None


def check_user(row: int, user: User) -> None:
    if user.get("assigned_at") is not None and user.get("arm") is None:
        raise InvalidRow(row, "assigned_at", "needs an arm in the same row")


def check_arrival(row: int, arrival: Arrival) -> None:
    weights, ended_at = arrival.get("weights"), arrival.get("ended_at")
    if weights is not None and len(weights) != len(arrival["items"]):
        message = f"has {len(weights)} weights for {len(arrival['items'])} items"
        raise InvalidRow(row, "weights", message)
    if ended_at is not None and ended_at < (started_at := arrival["timestamp"] or 0):
        raise InvalidRow(row, "ended_at", f"is before the start, {times.to_text(started_at)}")
