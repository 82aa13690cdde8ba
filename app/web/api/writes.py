"""Routes that change what is stored. Each write is all or nothing, and on disk before its reply."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request

from app import times
from app.data.items import PostedItem
from app.data.records import (
    MAX_BATCH_ITEMS,
    Arrival,
    Event,
    Id,
    InvalidRow,
    Merge,
    User,
    check_arrival,
    check_user,
)
from app.recommend.mistakes import placeholder_warnings
from app.serving.problems import catalogue_warnings
from app.serving.queues import Appender
from app.serving.replies import Deleted, Received, Written, warned
from app.store.database import Database
from app.store.erasure import erase_user
from app.store.items import catalogue_state, delete_item, upsert_items
from app.store.merges import merge_users
from app.store.users import upsert_users
from app.store.withdrawals import withdraw
from app.web.api.bodies import Rows, json_bytes
from app.web.errors import MAX_ITEMS_BODY_BYTES
from app.web.metrics import count_rows
from app.web.parameters import WithdrawalParameters
from app.web.service import BY_WRITE_KEY, no_parameters, queues_of, service_of

SMALL_BODY_BYTES = 200_000  # parsed in a millisecond or two, which needs no thread
MAX_PUBLIC_WEIGHT = 100
EARLY_TIMES_BEFORE = 365 * times.DAY


router = APIRouter(tags=["write"], dependencies=[Depends(no_parameters)])
with_parameters = APIRouter(tags=["write"])
MERGES = Rows(Merge, {"user_id": "cookie-1", "into": "ada"})
EVENTS = Rows(Event, {"user_id": "ada", "item_id": "essay-7", "event_type": "view"})
ARRIVALS = Rows(Arrival, {"user_id": "ada", "items": ["essay-7", "talk-2"]})
# Hidden, or trying it out would leave it as the only item in the catalogue.
ITEMS = Rows(
    PostedItem,
    {"item_id": "draft-1", "title": "A draft", "categories": ["essays"], "available": False},
)
USERS = Rows(User, {"user_id": "ada", "group_id": "class-7b"})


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


def _early_times(rows: list[Any]) -> list[str]:
    earliest = min((row["timestamp"] for row in rows), default=EARLY_TIMES_BEFORE)
    if earliest >= EARLY_TIMES_BEFORE:
        return []
    return [f"timestamp: a number is Unix time, so one was stored as {times.to_text(earliest)}."]


async def _append(request: Request, kind: Rows[Any], appender: Appender, name: str) -> Written:
    rows, now = await _rows(request, kind), times.now()
    if kind is ARRIVALS and sum(len(row["items"]) for row in rows) > MAX_BATCH_ITEMS:
        raise HTTPException(422, f"a batch of arrivals may hold {MAX_BATCH_ITEMS} items in all")
    for number, row in enumerate(rows):
        if row.get("timestamp") is None:
            row["timestamp"] = now
        if request.scope.get(BY_WRITE_KEY) and abs(row.get("weight") or 0) > MAX_PUBLIC_WEIGHT:
            raise InvalidRow(number, "weight", f"may be {MAX_PUBLIC_WEIGHT} with the write key")
        if kind is ARRIVALS:
            check_arrival(number, row)
    reply = _written(name, await appender.submit(rows), len(rows))
    return warned(reply, placeholder_warnings(rows) + _early_times(rows))


@router.post("/events", openapi_extra=EVENTS.openapi)
async def post_events(request: Request) -> Written | Received:
    reply = await _append(request, EVENTS, queues_of(request).events, "events")
    if request.scope.get(BY_WRITE_KEY):
        return warned(
            Received(received=reply["stored"] + reply["duplicates"]), reply.get("warnings", [])
        )
    return reply


@router.post("/arrivals", openapi_extra=ARRIVALS.openapi)
async def post_arrivals(request: Request) -> Written:
    return await _append(request, ARRIVALS, queues_of(request).arrivals, "arrivals")


@router.post("/items", openapi_extra=ITEMS.openapi, max_body_size=MAX_ITEMS_BODY_BYTES)
async def post_items(request: Request) -> Written:
    rows = await _rows(request, ITEMS)
    stored, warnings = await asyncio.to_thread(_store_items, service_of(request).database, rows)
    return warned(_written("items", stored, len(rows)), warnings)


def _store_items(database: Database, rows: list[Any]) -> tuple[int, list[str]]:
    with database.write() as connection:
        was_curated = catalogue_state(connection).curated
        stored = upsert_items(connection, rows)
        return stored, [] if was_curated else catalogue_warnings(connection)


@router.post("/users", openapi_extra=USERS.openapi)
async def post_users(request: Request) -> Written:
    rows = await _rows(request, USERS)
    for number, row in enumerate(rows):
        check_user(number, row)
    stored = await asyncio.to_thread(service_of(request).database.apply, upsert_users, rows)
    return _written("users", stored, len(rows))


@router.post("/merges", openapi_extra=MERGES.openapi)
async def post_merges(request: Request) -> Written:
    rows = await _rows(request, MERGES)
    stored = await asyncio.to_thread(service_of(request).database.apply, merge_users, rows)
    return warned(_written("merges", stored, len(rows)), placeholder_warnings(rows))


@with_parameters.delete("/events")
def remove_events(request: Request, query: Annotated[WithdrawalParameters, Query()]) -> Deleted:
    """Withdraw the user's events with this id, or on this item. No retry brings them back."""
    return {"deleted": withdraw(service_of(request).database, **query.model_dump())}


@router.delete("/users/{user_id:path}")
def remove_user(request: Request, user_id: Id) -> Deleted:
    """Erase the user with their events and their model. Safe to repeat."""
    return {"deleted": erase_user(service_of(request).database, user_id)}


@router.delete("/items/{item_id:path}")
def remove_item(request: Request, item_id: Id) -> Deleted:
    """Never serve the item again. Visits that held it still count. Safe to repeat."""
    return {"deleted": delete_item(service_of(request).database, item_id)}
