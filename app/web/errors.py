"""How failures are answered."""

import logging

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.data.records import InvalidRow
from app.errors import Conflict, InvalidParameter
from app.store.database import UNAVAILABLE, cause
from app.store.postgresql import UnstorableText

MAX_BODY_BYTES, MAX_ITEMS_BODY_BYTES = 32 * 2**20, 128 * 2**20
MOST_PROBLEMS = 20

logger = logging.getLogger(__name__)


def _printable(part: object) -> object:
    return part[:300].encode(errors="replace").decode() if isinstance(part, str) else part


class _ExplainBodyLimit:
    """FastAPI refuses a large body in plain text, and callers expect every error as JSON."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = False

        async def explain(message: Message) -> None:
            nonlocal refused
            if message.get("status") == 413:
                refused, limits = True, (MAX_BODY_BYTES >> 20, MAX_ITEMS_BODY_BYTES >> 20)
                detail = "a body may be {} MiB, or {} MiB for /items".format(*limits)
                await JSONResponse({"detail": detail}, 413)(scope, receive, send)
            elif not refused:
                await send(message)

        await self._app(scope, receive, explain if scope.get("method") in ("POST", "PUT") else send)


def add_error_handlers(app: FastAPI) -> None:
    app.add_middleware(_ExplainBodyLimit)

    @app.exception_handler(RequestValidationError)
    async def invalid_request(_: Request, error: RequestValidationError) -> JSONResponse:
        # FastAPI's own handler echoes the input, which fails on NaN and on broken text.
        detail = [
            {
                "loc": [_printable(part) for part in problem["loc"]],
                "msg": _printable(problem["msg"].removeprefix("Value error, ")),
                "type": problem["type"],
            }
            for problem in error.errors()[:MOST_PROBLEMS]
        ]
        return JSONResponse({"detail": detail}, 422)

    @app.exception_handler(InvalidRow)
    async def invalid_row(_: Request, error: InvalidRow) -> JSONResponse:
        problem = {
            "loc": ["body", error.row, error.field],
            "msg": str(error),
            "type": "value_error",
        }
        return JSONResponse({"detail": [problem]}, 422)

    @app.exception_handler(InvalidParameter)
    async def invalid_parameter(_: Request, error: InvalidParameter) -> JSONResponse:
        problem = {"loc": error.place, "msg": str(error), "type": "value_error"}
        return JSONResponse({"detail": [problem]}, 422)

    @app.exception_handler(Conflict)
    async def conflict(_: Request, error: Conflict) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 409)

    @app.exception_handler(UnstorableText)
    async def unstorable(_: Request, error: UnstorableText) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(ClientDisconnect)
    async def abandoned(*_: object) -> Response:
        return Response(status_code=400)  # nobody is there to read it, and nothing was stored

    async def unavailable(_: Request, error: Exception) -> JSONResponse:
        logger.warning("database unavailable: %s", cause(error))
        detail = "the database is down, busy, full or read-only; try again"
        return JSONResponse({"detail": detail}, 503, {"Retry-After": "2"})

    for kind in UNAVAILABLE:
        app.add_exception_handler(kind, unavailable)
