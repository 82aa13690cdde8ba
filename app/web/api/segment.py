"""Segment's HTTP tracking API. Its replies depend on the request alone, never on what is stored."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic_core import from_json, to_json

from app import times
from app.data.tracking import CALLS, Meaning, meaning_of
from app.store.database import Database
from app.store.merges import sign_in, sign_ins_to_do
from app.web.api.bodies import unpacked_body
from app.web.metrics import count_call, count_rows
from app.web.service import keys_of, queues_of, service_of

MESSAGE_BYTES, BATCH_BYTES, BATCH_MESSAGES = 32 * 1024, 500 * 1024, 2_500
MOST_WARNINGS = 10

router = APIRouter(prefix="/v1", include_in_schema=False)


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        self.reply = JSONResponse({"success": False, "code": code, "message": message}, status)


def _route(call: str | None) -> Callable[[Request], Awaitable[JSONResponse]]:
    """`call` is None for a batch, whose messages say what they are."""

    async def segment(request: Request) -> JSONResponse:
        try:
            body = await _body(request, MESSAGE_BYTES if call else BATCH_BYTES)
            is_public = _is_public(request, body)
            meanings, problems = _read(
                [body | {"type": call}] if call else _batch(body), body.get("sentAt")
            )
            if call and problems:
                raise Refusal(400, "invalid_message", problems[0])
        except Refusal as refusal:
            return refusal.reply
        await _store(request, meanings, is_public)
        return JSONResponse(
            {"success": True} | ({"warnings": problems[:MOST_WARNINGS]} if problems else {})
        )

    return segment


for _name in (*CALLS, "batch"):
    for _path in (_name, _name[0]):
        router.add_api_route(
            f"/{_path}", _route(_name if _name in CALLS else None), methods=["POST"]
        )
router.add_api_route("/import", _route(None), methods=["POST"])  # as older libraries call a batch


async def _body(request: Request, limit: int) -> dict[str, Any]:
    """Of any content type, since browsers send plain text to spare themselves a preflight."""
    try:
        body = from_json(await unpacked_body(request, limit), allow_inf_nan=False)
    except HTTPException as error:
        too_large = f"a call may be {MESSAGE_BYTES >> 10} KB, and a batch {BATCH_BYTES >> 10} KB"
        message = too_large if error.status_code == 413 else error.detail
        raise Refusal(400, "invalid_request", message) from None
    except ValueError as error:
        raise Refusal(400, "invalid_request", f"the body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise Refusal(400, "invalid_request", "the body must be a JSON object")
    return body


def _is_public(request: Request, body: dict[str, Any]) -> bool:
    """Whether the caller has shown only the write key."""
    keys = keys_of(request)
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    shown = [credentials.strip(), str(body.get("writeKey", ""))]
    if scheme.lower() == "basic":
        with suppress(ValueError):
            shown[0] = base64.b64decode(credentials).decode().removesuffix(":")
    if not keys.api or any(map(keys.is_api_key, shown)):
        return False
    if any(map(keys.is_write_key, shown)):
        return True
    raise Refusal(401, "unauthorized", "send the write key as writeKey, or by basic authentication")


def _batch(body: dict[str, Any]) -> list[Any]:
    batch = body.get("batch")
    if not isinstance(batch, list) or len(batch) > BATCH_MESSAGES:
        raise Refusal(
            400, "invalid_request", f"batch must be a list of up to {BATCH_MESSAGES} calls"
        )
    if any(len(to_json(message)) > MESSAGE_BYTES for message in batch):
        raise Refusal(400, "invalid_request", f"a call may be {MESSAGE_BYTES >> 10} KB")
    return batch


def _read(messages: list[Any], sent_at: object) -> tuple[list[Meaning], list[str]]:
    """A bad message is left out alone. Libraries would drop the whole batch if it were refused."""
    meanings, problems, now = [], [], times.now()
    for number, message in enumerate(messages):
        call = message.get("type") if isinstance(message, dict) else None
        try:
            if call not in CALLS:
                call = "other"
                raise ValueError(f"its type must be one of {', '.join(CALLS)}")
            meanings.append(meaning := meaning_of(call, message, sent_at, now))
            count_call(call, "used" if meaning.is_used else "ignored")
        except ValueError as error:
            problems.append(f"call {number} was left out: {error}")
            count_call(str(call), "invalid")
    return meanings, problems


async def _store(request: Request, meanings: list[Meaning], is_public: bool) -> None:
    service = service_of(request)
    # Events go first, so that an id which they show to be an account cannot then be merged away.
    if events := [event for meaning in meanings for event in meaning.events]:
        count_rows("events", await queues_of(request).events.submit(events))
    if merges := [merge for meaning in meanings for merge in meaning.merges]:
        await asyncio.to_thread(_sign_in, service.database, merges, is_public)


def _sign_in(database: Database, merges: list[Any], is_public: bool) -> None:
    with database.read() as connection:
        merges = sign_ins_to_do(connection, merges)
    if merges:
        with database.write() as connection:
            sign_in(connection, merges, is_public)
