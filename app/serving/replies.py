"""The shapes of the service's answers."""

from typing import Annotated, Any, Literal, NotRequired, TypeVar

from pydantic import Field
from typing_extensions import TypedDict

from app import times
from app.data.items import HTTP_FIELDS, ValueKind
from app.data.recipe import Recipe
from app.models.returns.model import Basis
from app.recommend.objectives import Source
from app.recommend.pipeline import ScoredItem
from app.recommend.request import Objective

Moment = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


def moment(instant: int | None) -> str | None:
    return None if instant is None else times.to_text(instant)


class Warned(TypedDict):
    warnings: NotRequired[list[str]]


W = TypeVar("W", bound=Warned)


def warned(reply: W, warnings: list[str]) -> W:
    if warnings:
        reply["warnings"] = warnings
    return reply


class Written(Warned):
    stored: int
    duplicates: int


class Received(Warned):
    """What a write key is told, which must not show whether a row was there before."""

    received: int


class Deleted(TypedDict):
    deleted: bool


class ItemList(Warned):
    list_id: str
    items: list[ScoredItem]


class Recommendation(ItemList):
    user_id: str
    objective: Objective
    source: Source
    basis: Basis
    model: str | None
    arm: str | None
    fitted_at: Moment | None


class Ranking(Recommendation):
    unavailable: list[str]


class Page(TypedDict):
    rows: list[Recommendation | ItemList]


class ModelReply(TypedDict):
    impulse: list[float]
    utility: list[float]
    base_rate: float
    impulse_decay: float
    utility_decay: float
    utility_error: float
    expected_visits_next_7_days: float
    return_chance_7_days: float
    return_chance_28_days: float
    forecast_from: Moment
    visits: int
    fitted_at: Moment


class UserReply(TypedDict):
    user_id: str
    group_id: str | None
    arm: str | None
    attributes: dict[str, Any]
    filter: str | None
    visits: int
    events: int
    model: ModelReply | None


_SHOWN_AS: dict[ValueKind, Any] = {
    "text": str | None,
    "texts": list[str],
    "numbers": list[float] | None,
    "time": Moment | None,
    "flag": bool,
    "object": dict[str, Any],
}
_ITEM_SHAPE = {
    "item_id": str,
    **{field.name: _SHOWN_AS[field.kind] for field in HTTP_FIELDS},
    "vector_source": Literal["supplied", "learned"] | None,
}
ItemReply = TypedDict("ItemReply", _ITEM_SHAPE)  # type: ignore[misc]


class UserRow(TypedDict):
    user_id: str
    events: int
    last_event_at: Moment | None
    usual_days_a_week: NotRequired[float]


class UserList(Warned):
    as_of: Moment
    total: int
    users: list[UserRow]


class ListReportRow(TypedDict):
    day: str
    scenario: str | None
    experiment: str | None
    arm: str | None
    exported: bool
    lists: int
    opened: int
    opens: int
    open_rate: float
    open_rate_by_position: list[float | None]
    outcomes: dict[str, int]
    items_shown: int
    catalogue_share: float
    users: int
    back_within_7_days: float | None


class ListTotals(TypedDict):
    lists: int
    opened: int
    open_rate: float | None


class ListReport(TypedDict):
    until: Moment
    totals: ListTotals
    rows: list[ListReportRow]


class Interval(TypedDict):
    value: float
    low: float
    high: float


class ArmReply(TypedDict):
    name: str
    users: int
    measures: dict[str, Interval | None]
    against: str | None
    differences: dict[str, Interval | None]


class VerdictReply(TypedDict):
    leader: str | None
    message: str


class Comparison(Warned):
    name: str | None
    measure: str
    scenario: str | None
    parameters: dict[str, dict[str, Any]]
    shares: dict[str, float]
    started_at: Moment | None
    ended_at: Moment | None
    until: Moment | None
    arms: list[ArmReply]
    verdict: VerdictReply


class Session(TypedDict):
    started_at: Moment
    ended_at: Moment
    items: list[str]


class Sessions(TypedDict):
    sessions: list[Session]
    total: int


class EvidenceReply(TypedDict):
    basis: Basis
    p_value: float | None
    message: str


class DayForecast(TypedDict):
    starts_at: Moment
    expected_visits: float
    expected_active_users: float


class TransformerReply(TypedDict):
    trained_at: Moment
    published: bool
    hits_at_10: float
    quick_hits_at_10: float


class RankerReply(TypedDict):
    cases: int
    hits_at_10: float
    best_rival: str
    rival_hits_at_10: float
    trending_hits_at_10: float | None
    serves_rival: bool


class RatingScaleReply(TypedDict):
    lowest: float
    highest: float
    low_below: float


ProblemCode = Literal[
    "read_only",
    "no_worker",
    "fits_failing",
    "fits_behind",
    "unlisted_items",
    "dominant_user",
    "old_events",
    "narrow_encoding",
]


class Problem(TypedDict):
    code: ProblemCode
    message: str


class Status(TypedDict):
    problems: list[Problem]
    users: int
    items: int
    unlisted_items: int
    events: int
    pending_users: int
    last_event_at: Moment | None
    last_refit_at: Moment | None
    last_error: str | None
    evidence: EvidenceReply | None
    forecast: list[DayForecast]
    rating_scale: RatingScaleReply | None
    ranker: RankerReply | None
    transformer: TransformerReply | None
    settings: Recipe
