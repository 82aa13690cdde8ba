"""The dashboard's sign-in: a cookie that proves a key was shown, without holding the key."""

import hmac
import time
from collections.abc import Sequence

from app.web.keys import is_one_of

COOKIE, SESSION_SECONDS = "system2_session", 12 * 3_600


def _signed(key: str, expiry: str) -> str:
    signature = hmac.new(key.encode(), f"dashboard until {expiry}".encode(), "sha256")
    return f"{expiry}.{signature.hexdigest()}"


def new_session(key: str) -> str:
    return _signed(key, str(int(time.time()) + SESSION_SECONDS))


def is_session(cookie: str, keys: Sequence[str]) -> bool:
    """Dropping a key ends the sessions that it opened."""
    expiry = cookie.partition(".")[0]
    return is_one_of(cookie, [_signed(key, expiry) for key in keys]) and int(expiry) > time.time()
