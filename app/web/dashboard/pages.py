"""The dashboard's routes. Plots are imported where used, so that the API starts without them."""

from typing import Annotated, get_args
from urllib.parse import parse_qs

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from app.analysis.items import why_not
from app.analysis.timeline import timeline
from app.data.catalogue import Filters
from app.recommend.objectives import Objective
from app.serving import lists, lookups
from app.serving.reports import catalogue_report, comparison
from app.serving.scores import Ask
from app.store.items import titles_of
from app.store.users import latest_users
from app.web.dashboard.render import page
from app.web.parameters import CatalogueParameters, UserPageParameters
from app.web.service import service_of
from app.web.signin import COOKIE, SESSION_SECONDS, is_one_of, new_session

SESSIONS_SHOWN, ITEMS_SHOWN = 8, 12

router = APIRouter(include_in_schema=False)


@router.get("/")
def overview(request: Request) -> Response:
    from app.web.dashboard import plots

    service = service_of(request)
    with service.memory.reading() as (snapshot, connection):
        users, generation = latest_users(connection, ITEMS_SHOWN), snapshot.generation
    return page(
        "overview",
        status=lookups.status_reply(service.memory),
        users=users,
        obstacle=why_not(snapshot.estimator),
        traffic=plots.traffic(generation) if generation and generation.has_users else None,
        arms=comparison(service.memory),
        url=str(request.base_url).rstrip("/"),
        has_key=bool(service.settings.api_keys),
    )


@router.get("/dashboard/user")
def user_page(request: Request, query: Annotated[UserPageParameters, Query()]) -> Response:
    from app.web.dashboard import plots

    service, user_id = service_of(request), query.id
    memory, settings = service.memory, service.settings
    user = lookups.user_reply(memory, user_id)
    if user is None:
        return page("user", 404, user=None, user_id=user_id)
    replies = [
        lists.recommend(
            memory,
            Ask(user_id, objective, settings.utility_weight),
            lists.Page(),
            Filters(),
            settings.exclude_seen,
        )
        for objective in get_args(Objective)
    ]
    sessions = (lookups.sessions(memory, user_id, by_content=True) or [])[-SESSIONS_SHOWN:][::-1]
    snapshot, profile = memory.profile(user_id, with_visits=True)
    catalogue, rate = snapshot.catalogue, None
    if snapshot.generation and profile.model is not None and profile.visits:
        rate = plots.return_rate(
            timeline(profile.visits, profile.model, snapshot.generation, catalogue.vectors)
        )

    named = [item["item_id"] for reply in replies for item in reply["items"]]
    named += [item_id for session in sessions for item_id in session["items"][-ITEMS_SHOWN:]]
    with memory.database.read() as connection:
        titles = {
            catalogue.ids[key]: title
            for key, title in titles_of(connection, catalogue.known(named).tolist()).items()
        }
    return page(
        "user",
        user=user,
        user_id=user_id,
        replies=replies,
        sessions=sessions,
        rate=rate,
        titles=titles,
        shown=ITEMS_SHOWN,
    )


@router.get("/dashboard/catalogue")
def catalogue_page(request: Request, query: Annotated[CatalogueParameters, Query()]) -> Response:
    from app.web.dashboard import plots

    memory = service_of(request).memory
    report = catalogue_report(
        memory, query.subject, query.search, query.order, query.n, query.offset
    )
    plot = (
        plots.impulse_against_utility(report.pulls)
        if report.pulls and report.reply["matches"]
        else None
    )
    return page("catalogue", report=report.reply, plot=plot, query=query.model_dump())


@router.post("/dashboard/sign-in", max_body_size=4_096)
async def sign_in(request: Request) -> Response:
    key = parse_qs((await request.body()).decode(errors="replace")).get("key", [""])[0].strip()
    if not is_one_of(key, service_of(request).settings.api_keys):
        return page("sign-in", 401, refused=True)
    response = RedirectResponse("/", 303)
    secure = request.url.scheme == "https"
    response.set_cookie(
        COOKIE, new_session(key), SESSION_SECONDS, httponly=True, samesite="strict", secure=secure
    )
    return response


@router.post("/dashboard/sign-out")
async def sign_out() -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(COOKIE)
    return response
