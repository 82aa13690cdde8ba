"""The parameters of each route."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from app.data.records import MAX_BATCH, Id, Name
from app.recommend.parameters import (
    MAX_LIST_LENGTH,
    OrderParameters,
    Paging,
    Parameters,
    RuleParameters,
)
from app.serving.audience import UserOrder
from app.serving.reports import Order

MAX_PAGE_ROWS = 30


class ListParameters(RuleParameters):
    scenario: Id | None = Field(None, description="Stored parameters, which these add to.")
    record: bool = Field(True, description="False keeps a preview out of the reports.")


class RecommendParameters(Paging, ListParameters, OrderParameters):
    pass


class SimilarParameters(Paging, ListParameters):
    user_id: Id | None = Field(None, description="Keep to this user's rules and dislikes.")

    @model_validator(mode="after")
    def _seen_by_someone(self) -> Self:
        if (self.exclude_seen or self.exclude_type) and self.user_id is None:
            raise ValueError("exclude_seen or exclude_type needs a user_id")
        return self


class RankRequest(ListParameters, OrderParameters):
    user_id: Id
    items: Annotated[list[Id], Field(max_length=MAX_BATCH, fail_fast=True)]


class PageRow(RecommendParameters):
    similar_to: Id | None = None

    @model_validator(mode="after")
    def _one_kind_of_row(self) -> Self:
        if self.similar_to is not None and self.objective is not None:
            raise ValueError("a row has an objective or is similar_to an item, but not both")
        return self


class PageRequest(Parameters):
    user_id: Id
    record: bool = True
    rows: list[PageRow] = Field(max_length=MAX_PAGE_ROWS, fail_fast=True)


class WithdrawalParameters(Parameters):
    user_id: Id
    event_id: Name | None = None
    item_id: Id | None = None

    @model_validator(mode="after")
    def _one_of_the_two(self) -> Self:
        if (self.event_id is None) == (self.item_id is None):
            raise ValueError("give one of event_id and item_id")
        return self


class SearchParameters(Parameters):
    search: str = Field("", max_length=200, pattern=r"^[^\x00]*$")
    n: int = Field(50, ge=1, le=MAX_LIST_LENGTH)
    offset: int = Field(0, ge=0, le=10**9)


class ReportParameters(SearchParameters):
    order: Order = "lasting"
    category: Name | None = Field(None, description="Only the items in this one.")


class UsersParameters(SearchParameters):
    order: UserOrder = "latest"


class ListReportParameters(Parameters):
    days: int = Field(90, ge=1, le=10_000, description="Up to today, in UTC.")
    scenario: Id | None = Field(None, description="Only this one's rows.")


class SessionParameters(Parameters):
    by: Literal["time", "content"] = "time"
    n: int | None = Field(None, ge=1, le=10**9, description="Without it, all of them.")
    offset: int = Field(0, ge=0, le=10**9)

    @property
    def page(self) -> slice:
        return slice(self.offset, self.offset + self.n if self.n else None)


class RefitParameters(Parameters):
    model: Literal["returns", "next"] = "returns"
    wait: bool = False
