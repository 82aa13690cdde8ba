"""Gives a person a page where a program would get an error in JSON."""

import json
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.web.dashboard.render import page

EXPLAINED = {
    401: "No page has this address. If it is a route of the API, it needs the key in a header.",
    404: "No page has this address.",
    405: "This address cannot be opened as a page.",
    500: "Something went wrong. The service's log has the details.",
    503: "The database is down, busy, full or read-only. Check the server that "
    "SYSTEM2_DATABASE_URL names. The service reconnects by itself, so reload once it is back.",
}


def is_page(path: str) -> bool:
    return path in ("/", "/dashboard") or path.startswith("/dashboard/")


def _is_for_a_person(scope: Scope, status: int) -> bool:
    if is_page(scope["path"]):
        return True
    headers = Headers(scope=scope)
    is_browser = "text/html" in headers.get("accept", "") and "authorization" not in headers
    return is_browser and scope["method"] == "GET" and ("route" not in scope or status == 405)


def _in_words(detail: Any) -> str:
    if isinstance(detail, list):
        return " ".join(f"{problem['loc'][-1]}: {problem['msg']}." for problem in detail)
    return str(detail[:1].upper() + detail[1:])


class FailuresAsPages:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status = None

        async def show(status: int, detail: Any) -> None:
            message = EXPLAINED.get(status) or _in_words(detail)
            await page(Request(scope), "failure", status, message=message)(scope, receive, send)

        async def send_or_show(message: Message) -> None:
            nonlocal status
            if message.get("status", 0) >= 400 and _is_for_a_person(scope, message["status"]):
                is_json = (b"content-type", b"application/json") in message["headers"]
                status = message["status"] if is_json else None
            if status is None:
                await send(message)
            elif "body" in message:
                await show(status, json.loads(message["body"])["detail"])

        try:
            await self._app(scope, receive, send_or_show)
        except Exception:
            if is_page(scope.get("path", "")):
                await show(500, None)
            raise
