"""The rules for each kind of file's rows. Most are those that hold over HTTP."""

from functools import cache
from typing import Annotated, Any, NotRequired, Required

from pydantic import Field, PlainValidator, TypeAdapter
from typing_extensions import TypedDict

from app.data.items import ImportedItem
from app.data.records import Arrival, DatedMerge, Event, EventTime, Id, Name, User, Weight
from app.data.served import MOST_RECORDED_ITEMS
from app.recommend.arms import Experiment
from app.recommend.parameters import MAX_OFFSET, Scenario

Mark = Annotated[
    int, PlainValidator(lambda text: int.from_bytes(bytes.fromhex(f"{text:.16}"), signed=True))
]


class _FileUser(User, total=False):
    experiment: Name
    anonymous: bool
    erased_at: EventTime


class _NamedScenario(TypedDict):
    name: Id
    parameters: Scenario


class _Result(TypedDict):
    until: str | None
    arms: list[dict[str, Any]]
    verdict: dict[str, str | None]
    warnings: list[str]


class _StoredExperiment(TypedDict, total=False):
    name: Required[Id]
    plan: Required[Experiment]
    started_at: Required[EventTime]
    ended_at: EventTime
    setting: Name
    result: _Result


class _List(TypedDict, total=False):
    list_id: Required[Name]
    user_id: Id
    served_at: Required[EventTime]
    scenario: Name
    experiment: Name
    arm: Name
    exported: bool
    offset: Annotated[int, Field(ge=0, le=MAX_OFFSET)]
    fatigue: Weight
    items: Required[Annotated[list[Name], Field(max_length=MOST_RECORDED_ITEMS)]]


class _DayReport(TypedDict):
    rows: list[dict[str, Any]]


class _ListDay(TypedDict):
    day: EventTime
    report: _DayReport


class _Erasure(TypedDict):
    user_mark: Mark
    row_mark: Mark
    erased_at: NotRequired[EventTime]


@cache
def adapter_of(kind: str) -> TypeAdapter[Any]:
    types = {
        "events": Event,
        "arrivals": Arrival,
        "items": ImportedItem,
        "users": _FileUser,
        "merges": DatedMerge,
        "scenarios": _NamedScenario,
        "experiments": _StoredExperiment,
        "lists": _List,
        "list_days": _ListDay,
        "erasures": _Erasure,
    }
    return TypeAdapter(types[kind])
