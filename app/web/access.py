"""Who may call the service."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from app.web.dashboard.failures import is_page
from app.web.keys import Keys
from app.web.service import BY_API_KEY, BY_WRITE_KEY

DOCS_FILES, TRACKING = "/docs-files", "/v1/"
OPEN_PATHS = frozenset(
    {"/healthz", "/readyz", "/docs", "/openapi.json"}
    | {f"{DOCS_FILES}/{name}" for name in ("swagger-ui-bundle.js", "swagger-ui.css", "favicon.png")}
)


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=64)
def _is_local(authority: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{authority}").hostname)
    except ValueError:
        return False


class Guard:
    """With keys, asks for one. Without, keeps out web pages that a local browser has open."""

    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        self._app, self._keys = app, keys
        self._from_any_page = CORSMiddleware(
            app, allow_origins=["*"], allow_methods=["POST"], allow_headers=["*"], max_age=86_400
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if self._keys.api and scope["path"].startswith(TRACKING):  # whose key may be in the body
            return await self._from_any_page(scope, receive, send)
        refuse = self._without_right_key if self._keys.api else self._from_foreign_page
        await (refuse(scope, Headers(scope=scope)) or self._app)(scope, receive, send)

    def _without_right_key(self, scope: Scope, headers: Headers) -> Response | None:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        key = key.strip() if scheme.lower() == "bearer" else ""
        scope[BY_API_KEY] = self._keys.is_api_key(key)
        if scope[BY_API_KEY] or scope["path"] in OPEN_PATHS:
            return None
        if self._keys.is_write_key(key):
            scope[BY_WRITE_KEY] = True
            is_allowed = (scope["method"], scope["path"]) == ("POST", "/events")
            return (
                None
                if is_allowed
                else JSONResponse({"detail": "the write key can only send events"}, 403)
            )
        if is_page(scope["path"]):
            return None  # the dashboard asks a browser to sign in
        detail = "wrong API key" if key else "send the API key as Authorization: Bearer KEY"
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})

    def _from_foreign_page(self, _: Scope, headers: Headers) -> Response | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if _is_local(host) and origin in (None, f"http://{host}", f"https://{host}"):
            return None
        detail = "a foreign Host or Origin is refused unless SYSTEM2_API_KEY is set"
        return JSONResponse({"detail": detail}, 403)
