"""List parameters as callers write them: in a query, a page's row or a scenario."""

import re
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from app.data.attributes import Known
from app.data.filters.checking import check_filter, kinds_of
from app.data.filters.syntax import FilterError
from app.data.records import FilterText, Name
from app.errors import InvalidParameter
from app.recommend.request import Layer, Objective, Restrictions

MAX_LIST_LENGTH = 1_000
MAX_OFFSET = 100_000
MAX_FILTER_VALUES = 1_000
MAX_RULES = 10  # filters, caps or boosts in one request or scenario
MAX_FACTOR = 1e6


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [] if value is None else [value]


def _cap(text: str) -> str:
    if not re.fullmatch(r".+: ?[1-9][0-9]{0,5}", text):
        raise ValueError("must be a name and a count, such as categories:3 or brand:1")
    return text


_ONE_OR_MORE = BeforeValidator(_as_list)
Values = Annotated[list[Name], Field(max_length=MAX_FILTER_VALUES, fail_fast=True), _ONE_OR_MORE]
Filters = Annotated[list[FilterText], Field(max_length=MAX_RULES), _ONE_OR_MORE]
Caps = Annotated[
    list[Annotated[Name, AfterValidator(_cap)]], Field(max_length=MAX_RULES), _ONE_OR_MORE
]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def layer(self, named: Collection[str] | None = None) -> dict[str, Any]:
        """Those that the caller has named. A default must not win over a scenario's value."""
        return self.model_dump(
            include=set(self.model_fields_set if named is None else named), exclude_none=True
        )


class Paging(Parameters):
    n: int = Field(10, ge=1, le=MAX_LIST_LENGTH)
    offset: int = Field(0, ge=0, le=MAX_OFFSET)


class RuleParameters(Parameters):
    exclude_seen: bool | None = None
    max_age_days: float | None = Field(None, ge=0, le=1e7)
    exclude: Values = []
    category: Values = Field([], description="Only items in any of these.")
    exclude_category: Values = []
    exclude_type: Values = Field([], description="Leave out what the user has such an event on.")
    filter: Filters = Field([], description="A condition as in SQL: year >= 1990")
    max_per: Caps = Field([], description="At most so many items share a value: brand:1")


class OrderParameters(Parameters):
    objective: Objective | None = None
    temperature: float = Field(0, ge=0, description="Above 0, the list is drawn by softmax.")
    seed: int | None = Field(None, ge=0, lt=2**64, description="Makes a draw repeatable.")
    recent: Values = Field([], description="Items just seen, oldest first. Not stored.")
    explain: bool = Field(False, description="Give each item its impulse, utility and reason.")
    popularity_discount: float = Field(
        0, ge=0, le=1, description="Favours the user's own taste over hits."
    )


class Boost(Parameters):
    filter: FilterText
    factor: float = Field(ge=1 / MAX_FACTOR, le=MAX_FACTOR)


class Scenario(Paging, RuleParameters, OrderParameters):
    boosts: list[Boost] = Field([], max_length=MAX_RULES)


def check_names(layer: Layer, known: Known | None, has_source: bool, *place: str | int) -> None:
    """That its filters and caps make sense for the attributes that there are."""
    filters: list[tuple[tuple[str | int, ...], str]] = [
        (("filter",), text) for text in layer.get("filter", ())
    ]
    filters += [
        (("boosts", n, "filter"), b["filter"]) for n, b in enumerate(layer.get("boosts", ()))
    ]
    for field, text in filters:
        try:
            check_filter(text, known, has_source)
        except FilterError as error:
            raise InvalidParameter(str(error), *place, *field) from None
    for name, _ in Restrictions(max_per=layer.get("max_per", ())).caps:
        try:
            if known is not None:
                kinds_of("item", name, known)
        except FilterError as error:
            raise InvalidParameter(str(error), *place, "max_per") from None
