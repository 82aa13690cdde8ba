"""Who may call the service."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import cookie_parser
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from app.web.dashboard.render import page
from app.web.signin import COOKIE, is_one_of, is_session

DOCS_FILES = "/docs-files"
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

    def __init__(self, app: ASGIApp, keys: list[str]) -> None:
        self._app, self._keys = app, keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope, Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope, headers: Headers) -> Response | None:
        if self._keys:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            if scope["path"] in OPEN_PATHS or (
                scheme.lower() == "bearer" and is_one_of(key.strip(), self._keys)
            ):
                return None
            if scope["path"] in PAGES:
                cookie = cookie_parser(headers.get("cookie", "")).get(COOKIE, "")
                return (
                    None if is_session(cookie, self._keys) else page("sign-in", 401, refused=False)
                )
            detail = "wrong API key" if key else "send the API key as Authorization: Bearer KEY"
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        host, origin = headers.get("host", ""), headers.get("origin")
        if _is_local(host) and origin in (None, f"http://{host}", f"https://{host}"):
            return None
        detail = "a foreign Host or Origin is refused unless SYSTEM2_API_KEY is set"
        return JSONResponse({"detail": detail}, 403)
