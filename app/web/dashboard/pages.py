"""The dashboard's routes. Plots are imported where used, so that the API starts without them."""

import re
from typing import Annotated
from urllib.parse import parse_qs

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from app.analysis.effects import why_not
from app.analysis.timeline import timeline
from app.models.returns.model import ReturnsModel
from app.recommend.request import PERSONAL_OBJECTIVES
from app.serving import lists, lookups
from app.serving.experiments import comparison
from app.serving.reports import catalogue_report
from app.serving.requests import Asked
from app.serving.status import figures_of, status_reply
from app.store.items import titles_of
from app.store.users import latest_users
from app.web.dashboard.render import page
from app.web.parameters import CatalogueParameters, UserPageParameters
from app.web.service import keys_of, service_of
from app.web.signin import COOKIE, SESSION_SECONDS, new_session

SESSIONS_SHOWN, ITEMS_SHOWN = 8, 12
_HTTPS = re.compile(r'(^|proto="?)https', re.IGNORECASE)

router = APIRouter(include_in_schema=False)


@router.get("/")
def overview(request: Request) -> Response:
    from app.web.dashboard import plots

    service = service_of(request)
    with service.reading() as (snapshot, connection):
        users, figures = latest_users(connection, ITEMS_SHOWN), figures_of(snapshot, connection)
    returns = snapshot.models.get(ReturnsModel)
    return page(
        "overview",
        status=status_reply(service),
        users=users,
        obstacle=why_not(returns.estimator if returns else None),
        traffic=plots.traffic(figures) if figures and len(figures.forecast) else None,
        arms=comparison(service),
        url=str(request.base_url).rstrip("/"),
        has_key=bool(keys_of(request).api),
    )


@router.get("/dashboard/user")
def user_page(request: Request, query: Annotated[UserPageParameters, Query()]) -> Response:
    from app.web.dashboard import plots

    service, user_id = service_of(request), query.id
    record = lookups.user_record(service, user_id)
    if record is None:
        return page("user", 404, user=None, user_id=user_id)
    replies = [
        lists.preview(service, user_id, Asked({"objective": objective}))
        for objective in PERSONAL_OBJECTIVES
    ]
    sessions = record.sessions(by_content=True, page=slice(-SESSIONS_SHOWN, None))["sessions"]
    catalogue, returns = record.snapshot.catalogue, record.snapshot.models.get(ReturnsModel)
    rate = None
    if returns and record.model and record.visits:
        line = timeline(record.visits, record.model, returns.estimator, catalogue.vectors)
        rate = plots.return_rate(line)

    named = [item["item_id"] for reply in replies for item in reply["items"]]
    named += [item_id for session in sessions for item_id in session["items"][-ITEMS_SHOWN:]]
    with service.database.read() as connection:
        titles = titles_of(connection, catalogue.keys_of(named).tolist())
    return page(
        "user",
        user=record.reply(),
        user_id=user_id,
        replies=replies,
        sessions=sessions[::-1],
        rate=rate,
        titles={catalogue.ids[key]: title for key, title in titles.items()},
        shown=ITEMS_SHOWN,
    )


@router.get("/dashboard/catalogue")
def catalogue_page(request: Request, query: Annotated[CatalogueParameters, Query()]) -> Response:
    from app.web.dashboard import plots

    report = catalogue_report(
        service_of(request), query.subject, query.search, query.order, query.n, query.offset
    )
    plot = None
    if report.effects and report.reply["matches"]:
        plot = plots.impulse_against_utility(report.effects)
    return page("catalogue", report=report.reply, plot=plot, query=query.model_dump())


@router.post("/dashboard/sign-in", max_body_size=4_096)
async def sign_in(request: Request) -> Response:
    key = parse_qs((await request.body()).decode(errors="replace")).get("key", [""])[0].strip()
    if not keys_of(request).is_api_key(key):
        return page("sign-in", 401, refused=True)
    response = RedirectResponse("/", 303)
    # A forged header could only keep the sender's own cookie off plain HTTP.
    signs = (request.headers.get(name, "") for name in ("x-forwarded-proto", "forwarded", "origin"))
    secure = request.url.scheme == "https" or any(_HTTPS.search(sign) for sign in signs)
    response.set_cookie(
        COOKIE, new_session(key), SESSION_SECONDS, httponly=True, samesite="strict", secure=secure
    )
    return response


@router.post("/dashboard/sign-out")
async def sign_out() -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(COOKIE)
    return response
