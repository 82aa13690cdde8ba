"""Signing in and out, and the checks that every page and form passes."""

import hmac
import re
import secrets
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import QueryParams

from app import times
from app.store.sign_ins import add_sign_in, end_sign_in, live_sign_in
from app.web.dashboard.render import page
from app.web.keys import is_one_of
from app.web.service import BY_API_KEY, keys_of, service_of

COOKIE_PREFIX, SESSION_SECONDS = "system2_", 12 * 3_600
MOST_COOKIES = 50
_HTTPS = re.compile(r'(^|proto="?)https', re.IGNORECASE)
_OWN_PAGE = re.compile(r"/(dashboard/[a-z]+)?(\?[!-~]*)?")

router = APIRouter(include_in_schema=False)


class SignedOut(Exception):
    pass


@dataclass(frozen=True)
class Session:
    cookie_name: str
    digest: str
    form_token: str  # another site can make the browser send the cookie, but cannot read this


def _signed(key: str, text: str) -> str:
    return hmac.new(key.encode(), text.encode(), "sha256").hexdigest()


def _session(request: Request) -> Session | None:
    """Digests depend on the key, so dropping a key ends the sessions that it opened."""
    names = [name for name in request.cookies if name.startswith(COOKIE_PREFIX)][-MOST_COOKIES:]
    by_digest = {
        _signed(key, request.cookies[name]): name for name in names for key in keys_of(request).api
    }
    if not by_digest:
        return None
    with service_of(request).database.read() as connection:
        if (digest := live_sign_in(connection, by_digest)) is None:
            return None
    name = by_digest[digest]
    return Session(name, digest, _signed(request.cookies[name], "forms"))


def signed_in(request: Request) -> None:
    if keys_of(request).api and not request.scope.get(BY_API_KEY):
        if (session := _session(request)) is None:
            raise SignedOut
        request.state.session = session


async def _fields(request: Request) -> QueryParams:
    return QueryParams(await request.body())


Fields = Annotated[QueryParams, Depends(_fields)]


def _own_fields(
    request: Request, _: Annotated[None, Depends(signed_in)], fields: Fields
) -> QueryParams:
    """Without a key there is no session, and the Guard has refused any foreign origin."""
    session = getattr(request.state, "session", None)
    if session and not is_one_of(fields.get("token", ""), [session.form_token]):
        raise HTTPException(403, "This form is out of date or came from another site. Reload it.")
    return fields


Form = Annotated[QueryParams, Depends(_own_fields)]


def is_https(request: Request) -> bool:
    """A forged header could only keep the sender's own cookie off plain HTTP."""
    signs = (request.headers.get(name, "") for name in ("x-forwarded-proto", "forwarded", "origin"))
    return request.url.scheme == "https" or any(_HTTPS.search(sign) for sign in signs)


def _own_page(address: str) -> str:
    return address if _OWN_PAGE.fullmatch(address) else "/"


async def ask_to_sign_in(request: Request, _: Exception) -> Response:
    wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    shown = {"next": _own_page(wanted), "was_form": request.method == "POST"}
    return page(request, "sign-in", 401, refused=False, is_in=False, **shown)


@router.get("/dashboard/sign-in")
def sign_in_page(request: Request, next: str = "/", refused: str = "") -> Response:
    is_in = not keys_of(request).api or _session(request) is not None
    status = 200 if is_in else 401
    return page(request, "sign-in", status, next=_own_page(next), refused=refused, is_in=is_in)


@router.post("/dashboard/sign-in", max_body_size=16_384)
def sign_in(request: Request, fields: Fields) -> Response:
    key, wanted = fields.get("key", "").strip(), _own_page(fields.get("next", "/"))
    if not keys_of(request).is_api_key(key):
        # A page in answer to the post would be an error to come Back to.
        query = urlencode({"next": wanted, "refused": 1})
        return RedirectResponse(f"/dashboard/sign-in?{query}", 303)
    secret, response = secrets.token_urlsafe(), RedirectResponse(wanted, 303)
    with service_of(request).database.write() as connection:
        add_sign_in(connection, _signed(key, secret), times.now() + SESSION_SECONDS * times.SECOND)
    # Services on one host share its cookies whatever their ports, so each has a name of its own.
    name = COOKIE_PREFIX + secrets.token_hex(4)
    response.set_cookie(
        name, secret, SESSION_SECONDS, httponly=True, samesite="lax", secure=is_https(request)
    )
    return response


@router.post("/dashboard/sign-out")
def sign_out(request: Request, _: Form) -> Response:
    response = RedirectResponse("/", 303)
    if session := getattr(request.state, "session", None):
        service_of(request).database.apply(end_sign_in, session.digest)
        response.delete_cookie(session.cookie_name)
    return response
