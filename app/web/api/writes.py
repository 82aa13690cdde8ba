"""Routes that change what is stored. Each write is all or nothing, and on disk before its reply."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import to_json

from app import times
from app.data.records import (
    MAX_BATCH_ITEMS,
    Arrival,
    Event,
    Id,
    Item,
    User,
    check_arrival,
    check_user,
)
from app.serving.appender import Appender
from app.serving.replies import Deleted, Written
from app.store.erasure import erase_user
from app.store.items import delete_item, upsert_items
from app.store.users import upsert_users
from app.web.api.bodies import Rows, json_bytes
from app.web.errors import MAX_ITEMS_BODY_BYTES
from app.web.metrics import count_rows
from app.web.service import no_parameters, service_of

SMALL_BODY_BYTES = 200_000  # parsed in a millisecond or two, which needs no thread


class _BareRoute(APIRoute):
    """For an endpoint from a request to a response: resolving it costs more than an event does."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


router = APIRouter(tags=["write"])
appending = APIRouter(tags=["write"], route_class=_BareRoute)
EVENTS, ARRIVALS, ITEMS, USERS = Rows(Event), Rows(Arrival), Rows(Item), Rows(User)


async def _rows(request: Request, kind: Rows[Any]) -> list[Any]:
    await no_parameters(request)  # called here, because a dependency costs as much as an event
    body = await json_bytes(request)
    return (
        kind.parse(body)
        if len(body) < SMALL_BODY_BYTES
        else await asyncio.to_thread(kind.parse, body)
    )


def _written(kind: str, stored: int, sent: int) -> Written:
    count_rows(kind, stored)
    return {"stored": stored, "duplicates": sent - stored}


async def _append(request: Request, kind: Rows[Any], appender: Appender, name: str) -> Response:
    rows, now = await _rows(request, kind), times.now()
    if kind is ARRIVALS and sum(len(row["items"]) for row in rows) > MAX_BATCH_ITEMS:
        raise HTTPException(422, f"a batch of arrivals may hold {MAX_BATCH_ITEMS} items in all")
    for number, row in enumerate(rows):
        if row.get("timestamp") is None:
            row["timestamp"] = now
        if kind is ARRIVALS:
            check_arrival(number, row)
    written = _written(name, await appender.append(rows), len(rows))
    return Response(to_json(written), media_type="application/json")


@appending.post("/events", response_model=Written, openapi_extra=EVENTS.openapi)
async def post_events(request: Request) -> Response:
    return await _append(request, EVENTS, service_of(request).events, "events")


@appending.post("/arrivals", response_model=Written, openapi_extra=ARRIVALS.openapi)
async def post_arrivals(request: Request) -> Response:
    return await _append(request, ARRIVALS, service_of(request).arrivals, "arrivals")


@router.post("/items", openapi_extra=ITEMS.openapi, max_body_size=MAX_ITEMS_BODY_BYTES)
async def post_items(request: Request) -> Written:
    service, rows = service_of(request), await _rows(request, ITEMS)
    stored = await asyncio.to_thread(service.database.apply, upsert_items, rows)
    service.memory.catalogue_changed()
    return _written("items", stored, len(rows))


@router.post("/users", openapi_extra=USERS.openapi)
async def post_users(request: Request) -> Written:
    service, rows = service_of(request), await _rows(request, USERS)
    for number, row in enumerate(rows):
        check_user(number, row)
    stored = await asyncio.to_thread(service.database.apply, upsert_users, rows)
    service.memory.users_changed(row["user_id"] for row in rows)
    return _written("users", stored, len(rows))


@router.delete("/users/{user_id:path}", dependencies=[Depends(no_parameters)])
def remove_user(request: Request, user_id: Id) -> Deleted:
    """Erase the user with their events and their model. Safe to repeat."""
    service = service_of(request)
    deleted = erase_user(service.database, user_id)
    service.memory.users_changed([user_id])
    return {"deleted": deleted}


@router.delete("/items/{item_id:path}", dependencies=[Depends(no_parameters)])
def remove_item(request: Request, item_id: Id) -> Deleted:
    """Never serve the item again. Visits that held it still count. Safe to repeat."""
    service = service_of(request)
    deleted = delete_item(service.database, item_id)
    service.memory.catalogue_changed()
    return {"deleted": deleted}
