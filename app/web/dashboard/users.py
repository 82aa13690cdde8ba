"""Pages about users."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from app import times
from app.analysis.effects import why_not
from app.analysis.timeline import timeline
from app.data.served import ServedList
from app.models.forecast.model import Forecaster
from app.models.returns.model import ReturnsModel
from app.serving.audience import UserOrder, habit_if_drifting, user_list
from app.serving.lookups import UserRecord, user_record
from app.serving.reports import Entry, item_entries
from app.serving.requests import Asked
from app.serving.service import Service
from app.store.happenings import history_page
from app.store.scenarios import read_scenarios
from app.store.served import lists_of_user
from app.web.dashboard import plots
from app.web.dashboard.charts import Chart
from app.web.dashboard.previews import MOST_SHOWN, preview
from app.web.dashboard.queries import ROWS, Paged, Pasted, Search
from app.web.dashboard.render import address, page
from app.web.service import service_of

LEAST_VISITS_TO_SPLIT, ITEMS_OF_AN_ARRIVAL, LISTS_SHOWN = 20, 10, 5

router = APIRouter()


class UsersQuery(Paged):
    search: Search = ""
    order: UserOrder = "latest"


class UserQuery(Paged):
    id: Pasted = ""
    scenario: Pasted | None = None  # that of their last list, unless one is named
    list: Pasted = ""  # the id of one that was served


@router.get("/dashboard/users")
def users_page(request: Request, query: Annotated[UsersQuery, Query()]) -> Response:
    found = user_list(service_of(request), query.order, query.search, ROWS, query.offset)
    return page(
        request, "users", query=query, found=found, pager=query.pager("users", found["total"])
    )


@router.get("/dashboard/user")
def user_page(request: Request, query: Annotated[UserQuery, Query()]) -> Response:
    service = service_of(request)
    if not query.id:
        return RedirectResponse(address("users"), 303)
    record = user_record(service, query.id) or user_record(service, query.id.strip())
    user_id = record.row.user_id if record else query.id
    with service.database.read() as connection:
        scenarios, served = read_scenarios(connection), lists_of_user(connection, user_id)[::-1]
    name = _usual_scenario(served, scenarios) if query.scenario is None else query.scenario
    scenario = {"scenario": name} if name else {}
    theirs = preview(service, user_id, Asked(scenario))
    returns = record.snapshot.models.get(ReturnsModel) if record else None
    can_tell = not why_not(returns.estimator if returns else None)
    shown = {
        "query": query,
        "user_id": user_id,
        "scenarios": scenarios,
        "scenario": name,
        "can_tell": can_tell,
        "served": served[:LISTS_SHOWN],
        "served_items": _items_of(service, served, query.list),
        "list": theirs,
    }
    if record is None:
        similar = user_list(service, "active", user_id[:200], ROWS, 0)["users"]
        return page(request, "stranger", 404, similar=similar, **shown)
    by_clicks = None
    if theirs.objective == "balanced" and can_tell:
        by_clicks = preview(
            service, user_id, Asked(scenario | {"objective": "next"}), explain=False
        )
    return page(
        request,
        "user",
        user=record.reply(),
        last_event_at=record.row.last_event_at,
        by_clicks=by_clicks,
        rate=_rate(record, returns) if can_tell else None,
        usual_days_a_week=habit_if_drifting(service, record.row.key),
        has_gap=_has_gap(record),
        least_visits=LEAST_VISITS_TO_SPLIT,
        history=_history(service, record, query.offset),
        pager=query.pager("user", record.row.log_rows),
        **shown,
    )


def _usual_scenario(served: list[ServedList], scenarios: dict[str, Any]) -> str:
    """A row that goes by the item beside it is no list of the user's own."""
    own = {name for name, stored in scenarios.items() if "source." not in str(stored)}
    names = (one.scenario or "" for one in served if not one.exported)
    return next((name for name in names if name == "" or name in own), "")


def _items_of(service: Service, served: list[ServedList], list_id: str) -> list[Entry]:
    packed = b"".join(one.item_keys for one in served if one.list_id == list_id)
    if not (keys := np.frombuffer(packed, "<i4")[:MOST_SHOWN].tolist()):
        return []
    with service.reading() as (snapshot, _):
        item_ids = [snapshot.catalogue.ids[key] for key in keys if key >= 0]
    return list(item_entries(service, item_ids).values())


def _has_gap(record: UserRecord) -> bool:
    """Whether the forecast passes over most of a long absence, because nobody else came either."""
    clock = (record.snapshot.models.get(Forecaster) or Forecaster()).clock
    span = np.array([record.visits.newest, record.present])
    days_away = np.ptp(span) / times.DAY
    return bool(days_away > 28 and np.ptp(clock.read(span)) < days_away / 2)


def _rate(record: UserRecord, returns: ReturnsModel | None) -> Chart | None:
    if not (returns and record.model and len(record.visits.starts) >= LEAST_VISITS_TO_SPLIT):
        return None
    vectors = record.snapshot.catalogue.vectors
    return plots.return_rate(timeline(record.visits, record.model, returns.estimator, vectors))


def _history(service: Service, record: UserRecord, offset: int) -> list[tuple[Any, list[Any]]]:
    with service.reading() as (snapshot, connection):
        rows = history_page(connection, record.row.key, ROWS, offset)
    ids = [[snapshot.catalogue.ids[k] for k in row.item_keys[:ITEMS_OF_AN_ARRIVAL]] for row in rows]
    entries = item_entries(service, [item_id for own in ids for item_id in own])
    return [(row, [entries[i] for i in own]) for row, own in zip(rows, ids, strict=True)]
