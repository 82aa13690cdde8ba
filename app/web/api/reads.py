"""Routes that answer with what is known of one user or item."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request

from app.data.records import Id
from app.serving import lookups
from app.serving.audience import user_list
from app.serving.replies import ItemReply, Sessions, UserList, UserReply
from app.web.parameters import SessionParameters, UsersParameters
from app.web.service import found, no_parameters, service_of

router = APIRouter(tags=["read"])


@router.get("/users")
def get_users(request: Request, query: Annotated[UsersParameters, Query()]) -> UserList:
    """Those who are drifting away, the most active, or the latest."""
    return user_list(service_of(request), **query.model_dump())


@router.get("/users/{user_id:path}", dependencies=[Depends(no_parameters)])
def get_user(request: Request, user_id: Id) -> UserReply:
    return found(lookups.user_record(service_of(request), user_id), "user").reply()


@router.get(
    "/items/{item_id:path}", dependencies=[Depends(no_parameters)], response_model=ItemReply
)
def get_item(request: Request, item_id: Id) -> dict[str, Any]:
    return found(lookups.item_reply(service_of(request), item_id), "item")


@router.get("/sessions/{user_id:path}")
def get_sessions(
    request: Request, user_id: Id, query: Annotated[SessionParameters, Query()]
) -> Sessions:
    """The user's visits or content sessions, oldest first."""
    record = found(lookups.user_record(service_of(request), user_id), "user")
    return record.sessions(by_content=query.by == "content", page=query.page)
