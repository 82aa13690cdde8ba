"""Routes that change what is stored. Each write is all or nothing, and on disk before its reply."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from fastapi import APIRouter, Body, Depends, Request
from pydantic import BeforeValidator, Field
from sqlalchemy import Connection

from app.api.errors import MAX_ITEMS_BODY_BYTES
from app.api.metrics import ROWS_STORED
from app.api.service import no_parameters, service_of
from app.records import MAX_BATCH, Arrival, Event, Id, Item, User
from app.serving.replies import Deleted, Written
from app.store.ingest import Recorded, record_arrivals, record_events
from app.store.items import delete_item, upsert_items
from app.store.users import erase_user, upsert_users

router = APIRouter(dependencies=[Depends(no_parameters)], tags=["write"])
LogRow = TypeVar("LogRow", Event, Arrival)


def _as_list(body: object) -> object:
    if isinstance(body, bytes):
        raise ValueError("send JSON, with the header Content-Type: application/json")
    if isinstance(body, list) and len(body) > MAX_BATCH:
        raise ValueError(f"a batch holds at most {MAX_BATCH} rows, not {len(body)}")
    return body if isinstance(body, list) else [body]


if TYPE_CHECKING:
    OneOrMany = list
else:

    class OneOrMany:
        """A body of one row or a list of rows, which the route always sees as a list."""

        def __class_getitem__(cls, row: Any) -> Any:
            sent = row | Annotated[list[row], Field(max_length=MAX_BATCH)]
            return Annotated[
                list[row], BeforeValidator(_as_list, json_schema_input_type=sent), Body()
            ]


def _written(kind: str, stored: int, sent: int) -> Written:
    ROWS_STORED.labels(kind).inc(stored)
    return {"stored": stored, "duplicates": sent - stored}


def _record(
    request: Request, record: Callable[[Connection, Sequence[LogRow]], Recorded], rows: list[LogRow]
) -> int:
    service = service_of(request)
    with service.database.write() as connection:
        recorded = record(connection, rows)
    if recorded.created_items:
        service.memory.catalogue_changed()
    service.memory.users_changed(row["user_id"] for row in rows)
    return recorded.stored


@router.post("/events")
def post_events(request: Request, rows: OneOrMany[Event]) -> Written:
    return _written("events", _record(request, record_events, rows), len(rows))


@router.post("/arrivals")
def post_arrivals(request: Request, rows: OneOrMany[Arrival]) -> Written:
    return _written("arrivals", _record(request, record_arrivals, rows), len(rows))


@router.post("/items", max_body_size=MAX_ITEMS_BODY_BYTES)
def post_items(request: Request, rows: OneOrMany[Item]) -> Written:
    service = service_of(request)
    with service.database.write() as connection:
        stored = upsert_items(connection, rows)
    service.memory.catalogue_changed()
    return _written("items", stored, len(rows))


@router.post("/users")
def post_users(request: Request, rows: OneOrMany[User]) -> Written:
    service = service_of(request)
    with service.database.write() as connection:
        stored = upsert_users(connection, rows)
    service.memory.users_changed(row["user_id"] for row in rows)
    return _written("users", stored, len(rows))


@router.delete("/users/{user_id:path}")
def remove_user(request: Request, user_id: Id) -> Deleted:
    """Erase the user with their events and their model. Safe to repeat."""
    service = service_of(request)
    deleted = erase_user(service.database, user_id)
    service.memory.users_changed([user_id])
    return {"deleted": deleted}


@router.delete("/items/{item_id:path}")
def remove_item(request: Request, item_id: Id) -> Deleted:
    """Never serve the item again. Visits that held it still count. Safe to repeat."""
    service = service_of(request)
    deleted = delete_item(service.database, item_id)
    service.memory.catalogue_changed()
    return {"deleted": deleted}
