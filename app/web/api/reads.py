"""Routes that answer with lists, or with what is known of one user or item."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from pydantic import TypeAdapter

from app.data.records import Id
from app.serving import lists, lookups
from app.serving.lists import Page
from app.serving.replies import ItemList, ItemReply, Ranking, Sessions, UserReply
from app.web.api.bodies import documented, json_bytes, parse
from app.web.api.recommending import assigned_ask
from app.web.metrics import count_list
from app.web.parameters import (
    ListParameters,
    RankRequest,
    SessionParameters,
)
from app.web.service import found, no_parameters, service_of

router = APIRouter(tags=["read"])
RANK = TypeAdapter(RankRequest)


@router.post(
    "/rank", dependencies=[Depends(no_parameters)], openapi_extra=documented(RANK.json_schema())
)
def rank(request: Request, sent: Annotated[bytes, Depends(json_bytes)]) -> Ranking:
    """Order the caller's own candidates."""
    service, body = service_of(request), parse(RANK, sent)
    page = Page(len(body.items), 0, body.temperature, body.seed)
    ask = assigned_ask(service, body.user_id, body)
    reply = lists.rank(service.memory, ask, page, body.items)
    count_list(reply["source"])
    return reply


@router.get("/similar/{item_id:path}")
def similar(request: Request, item_id: Id, query: Annotated[ListParameters, Query()]) -> ItemList:
    page = Page(query.n, query.offset)
    items = lists.similar(service_of(request).memory, item_id, page, query.filters)
    return {"items": found(items, "item")}


@router.get("/users/{user_id:path}", dependencies=[Depends(no_parameters)])
def get_user(request: Request, user_id: Id) -> UserReply:
    return found(lookups.user_reply(service_of(request).memory, user_id), "user")


@router.get("/items/{item_id:path}", dependencies=[Depends(no_parameters)])
def get_item(request: Request, item_id: Id) -> ItemReply:
    return found(lookups.item_reply(service_of(request).memory, item_id), "item")


@router.get("/sessions/{user_id:path}")
def get_sessions(
    request: Request, user_id: Id, query: Annotated[SessionParameters, Query()]
) -> Sessions:
    """The user's visits or content sessions, oldest first."""
    return {
        "sessions": found(
            lookups.sessions(service_of(request).memory, user_id, query.by == "content"), "user"
        )
    }
