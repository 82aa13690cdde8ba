"""The parameters of list requests."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from app.data.records import MAX_BATCH, Id, Name
from app.recommend.request import ListRequest, Objective
from app.serving.reports import Order, Subject

MAX_LIST_LENGTH = 1_000
MAX_OFFSET = 100_000
MAX_FILTER_VALUES = 1_000

FilterValues = Annotated[list[Name], Field(max_length=MAX_FILTER_VALUES, fail_fast=True)]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ListParameters(Parameters):
    n: int = Field(10, ge=1, le=MAX_LIST_LENGTH)
    offset: int = Field(0, ge=0, le=MAX_OFFSET)
    max_age_days: float | None = Field(None, ge=0, le=1e7)
    exclude: FilterValues = []
    category: FilterValues = Field([], description="Only items in any of these.")
    exclude_category: FilterValues = []

    def list_request(self) -> ListRequest:
        return ListRequest(**dict(self))


class OrderParameters(Parameters):
    objective: Objective | None = None
    temperature: float = Field(0, ge=0, description="Above 0, the list is drawn by softmax.")
    seed: int | None = Field(None, ge=0, lt=2**64, description="Makes a draw repeatable.")
    recent: FilterValues = Field([], description="Items just seen, oldest first. Not stored.")
    explain: bool = Field(False, description="Give each item its impulse, utility and reason.")


class RecommendParameters(ListParameters, OrderParameters):
    exclude_seen: bool | None = None

    @model_validator(mode="after")
    def _pages_share_a_draw(self) -> Self:
        if self.offset and self.temperature and self.seed is None:
            raise ValueError(
                "offset with a temperature needs a seed, the same on every page; without one "
                "each page is a new draw and pages overlap"
            )
        return self


class SimilarParameters(ListParameters):
    user_id: Id | None = Field(None, description="Leave out what this user has rejected.")
    exclude_seen: bool | None = None

    @model_validator(mode="after")
    def _seen_by_someone(self) -> Self:
        if self.exclude_seen and self.user_id is None:
            raise ValueError("exclude_seen needs a user_id")
        return self

    def list_request(self) -> ListRequest:
        return ListRequest(**self.model_dump(exclude={"user_id"}))


class RankRequest(OrderParameters):
    user_id: Id
    items: Annotated[list[Id], Field(max_length=MAX_BATCH, fail_fast=True)]

    def list_request(self) -> ListRequest:
        order = {name: getattr(self, name) for name in OrderParameters.model_fields}
        return ListRequest(n=len(self.items), candidates=self.items, **order)


class ReportParameters(Parameters):
    search: str = Field("", max_length=200, pattern=r"^[^\x00]*$")
    order: Order = "lasting"
    n: int = Field(50, ge=1, le=MAX_LIST_LENGTH)
    offset: int = Field(0, ge=0, le=10**9)


class CatalogueParameters(ReportParameters):
    subject: Subject = "items"


class UserPageParameters(Parameters):
    id: Id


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
