"""Routes that change what is stored. Each write is all or nothing, and on disk before its reply."""

import asyncio
from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Request

from app import times
from app.data.items import PostedItem
from app.data.records import (
    MAX_BATCH_ITEMS,
    Arrival,
    Event,
    Id,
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


router = APIRouter(tags=["write"], dependencies=[Depends(no_parameters)])
EVENTS, ARRIVALS, ITEMS, USERS = Rows(Event), Rows(Arrival), Rows(PostedItem), Rows(User)


async def _rows(request: Request, kind: Rows[Any]) -> list[Any]:
    body = await json_bytes(request)
    return (
        kind.parse(body)
        if len(body) < SMALL_BODY_BYTES
        else await asyncio.to_thread(kind.parse, body)
    )


def _written(kind: str, stored: int, sent: int) -> Written:
    count_rows(kind, stored)
    return {"stored": stored, "duplicates": sent - stored}


async def _append(request: Request, kind: Rows[Any], appender: Appender, name: str) -> Written:
    rows, now = await _rows(request, kind), times.now()
    if kind is ARRIVALS and sum(len(row["items"]) for row in rows) > MAX_BATCH_ITEMS:
        raise HTTPException(422, f"a batch of arrivals may hold {MAX_BATCH_ITEMS} items in all")
    for number, row in enumerate(rows):
        if row.get("timestamp") is None:
            row["timestamp"] = now
        if kind is ARRIVALS:
            check_arrival(number, row)
    return _written(name, await appender.append(rows), len(rows))


@router.post("/events", openapi_extra=EVENTS.openapi)
async def post_events(request: Request) -> Written:
    return await _append(request, EVENTS, service_of(request).events, "events")


@router.post("/arrivals", openapi_extra=ARRIVALS.openapi)
async def post_arrivals(request: Request) -> Written:
    return await _append(request, ARRIVALS, service_of(request).arrivals, "arrivals")


@router.post("/items", openapi_extra=ITEMS.openapi, max_body_size=MAX_ITEMS_BODY_BYTES)
async def post_items(request: Request) -> Written:
    rows = await _rows(request, ITEMS)
    stored = await asyncio.to_thread(service_of(request).database.apply, upsert_items, rows)
    return _written("items", stored, len(rows))


@router.post("/users", openapi_extra=USERS.openapi)
async def post_users(request: Request) -> Written:
    rows = await _rows(request, USERS)
    for number, row in enumerate(rows):
        check_user(number, row)
    stored = await asyncio.to_thread(service_of(request).database.apply, upsert_users, rows)
    return _written("users", stored, len(rows))


@router.delete("/users/{user_id:path}")
def remove_user(request: Request, user_id: Id) -> Deleted:
    """Erase the user with their events and their model. Safe to repeat."""
    return {"deleted": erase_user(service_of(request).database, user_id)}


@router.delete("/items/{item_id:path}")
def remove_item(request: Request, item_id: Id) -> Deleted:
    """Never serve the item again. Visits that held it still count. Safe to repeat."""
    return {"deleted": delete_item(service_of(request).database, item_id)}
