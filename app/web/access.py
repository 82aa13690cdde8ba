"""Who may call the service."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import cookie_parser
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from app.web.dashboard.render import page
from app.web.keys import Keys
from app.web.service import BY_WRITE_KEY
from app.web.signin import COOKIE, is_session

DOCS_FILES, TRACKING = "/docs-files", "/v1/"
OPEN_PATHS = frozenset(
    {"/healthz", "/readyz", "/docs", "/openapi.json", "/dashboard/sign-in", "/dashboard/sign-out"}
    | {f"{DOCS_FILES}/{name}" for name in ("swagger-ui-bundle.js", "swagger-ui.css", "favicon.png")}
)
# A browser's session opens only these, and none of them changes anything.
PAGES = frozenset({"/", "/dashboard/user", "/dashboard/catalogue"})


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
        if scope["path"] in OPEN_PATHS or self._keys.is_api_key(key):
            return None
        if self._keys.is_write_key(key):
            scope[BY_WRITE_KEY] = True
            is_allowed = (scope["method"], scope["path"]) == ("POST", "/events")
            return (
                None
                if is_allowed
                else JSONResponse({"detail": "the write key can only send events"}, 403)
            )
        if scope["path"] in PAGES:
            cookie = cookie_parser(headers.get("cookie", "")).get(COOKIE, "")
            return (
                None if is_session(cookie, self._keys.api) else page("sign-in", 401, refused=False)
            )
        detail = "wrong API key" if key else "send the API key as Authorization: Bearer KEY"
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})

    def _from_foreign_page(self, _: Scope, headers: Headers) -> Response | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if _is_local(host) and origin in (None, f"http://{host}", f"https://{host}"):
            return None
        detail = "a foreign Host or Origin is refused unless SYSTEM2_API_KEY is set"
        return JSONResponse({"detail": detail}, 403)
