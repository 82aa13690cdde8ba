"""Pages about users."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from app.analysis.effects import why_not
from app.analysis.timeline import timeline
from app.models.returns.model import ReturnsModel
from app.serving.audience import UserOrder, user_list
from app.serving.lookups import UserRecord, user_record
from app.serving.reports import item_entries
from app.serving.requests import Asked
from app.serving.service import Service
from app.store.happenings import history_page
from app.store.scenarios import read_scenarios
from app.store.served import lists_of_user
from app.web.dashboard import plots
from app.web.dashboard.charts import Chart
from app.web.dashboard.previews import preview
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
    scenario: Pasted = ""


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
        scenarios, served = read_scenarios(connection), lists_of_user(connection, user_id)
    scenario = {"scenario": query.scenario} if query.scenario else {}
    theirs = preview(service, user_id, Asked(scenario))
    shown = {
        "query": query,
        "user_id": user_id,
        "scenarios": scenarios,
        "served": served[::-1][:LISTS_SHOWN],
        "list": theirs,
    }
    if record is None:
        similar = user_list(service, "active", user_id[:200], ROWS, 0)["users"]
        return page(request, "stranger", 404, similar=similar, **shown)
    returns = record.snapshot.models.get(ReturnsModel)
    by_clicks = None
    if theirs.objective == "balanced" and not why_not(returns.estimator if returns else None):
        by_clicks = preview(
            service, user_id, Asked(scenario | {"objective": "next"}), explain=False
        )
    return page(
        request,
        "user",
        user=record.reply(),
        last_event_at=record.row.last_event_at,
        by_clicks=by_clicks,
        rate=_rate(record, returns),
        least_visits=LEAST_VISITS_TO_SPLIT,
        history=_history(service, record, query.offset),
        pager=query.pager("user", record.row.log_rows),
        **shown,
    )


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
