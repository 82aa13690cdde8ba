"""Pages about items and categories."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from app.data.served import NOBODY
from app.serving.lookups import item_reply
from app.serving.reports import Order, Subject, catalogue_report, item_activity, item_entries
from app.serving.requests import Asked
from app.web.dashboard import plots
from app.web.dashboard.previews import preview
from app.web.dashboard.queries import ROWS, Paged, Pasted, Search
from app.web.dashboard.render import address, page
from app.web.service import service_of

router = APIRouter()


class CatalogueQuery(Paged):
    search: Search = ""
    subject: Subject = "items"
    order: Order = "lasting"
    category: Pasted = ""


class ItemQuery(BaseModel):
    id: Pasted = ""


@router.get("/dashboard/catalogue")
def catalogue_page(request: Request, query: Annotated[CatalogueQuery, Query()]) -> Response:
    report = catalogue_report(
        service_of(request),
        query.subject,
        query.search,
        query.order,
        ROWS,
        query.offset,
        query.category or None,
    )
    is_browsing = report.effects and query.page == 1 and not query.search
    return page(
        request,
        "catalogue",
        query=query,
        report=report.reply,
        is_fitted=report.is_counted,
        chart=plots.impulse_against_utility(report.effects)
        if report.effects and is_browsing
        else None,
        pager=query.pager("catalogue", report.reply["matches"]),
    )


@router.get("/dashboard/item")
def item_page(request: Request, query: Annotated[ItemQuery, Query()]) -> Response:
    service = service_of(request)
    if not query.id:
        return RedirectResponse(address("catalogue"), 303)
    entries = item_entries(service, [query.id, query.id.strip()])
    if (entry := entries.get(query.id) or entries.get(query.id.strip())) is None:
        search = address("catalogue", search=query.id)
        return page(request, "failure", 404, message="No item has this id.", search=search)
    item_id = entry["item_id"]
    return page(
        request,
        "item",
        item=entry,
        stored=item_reply(service, item_id),
        activity=item_activity(service, item_id),
        similar=preview(service, NOBODY, Asked({"similar_to": item_id})),
    )
