"""The dashboard's sign-in: a cookie that proves a key was shown, without holding the key."""

import hmac
import time

COOKIE, SESSION_SECONDS = "system2_session", 12 * 3_600


def _signed(key: str, expiry: str) -> str:
    signature = hmac.new(key.encode(), f"dashboard until {expiry}".encode(), "sha256")
    return f"{expiry}.{signature.hexdigest()}"


def is_one_of(sent: str, known: list[str]) -> bool:
    return any(hmac.compare_digest(sent.encode(), one.encode()) for one in known)


def new_session(key: str) -> str:
    return _signed(key, str(int(time.time()) + SESSION_SECONDS))


def is_session(cookie: str, keys: list[str]) -> bool:
    """Dropping a key ends the sessions that it opened."""
    expiry = cookie.partition(".")[0]
    return is_one_of(cookie, [_signed(key, expiry) for key in keys]) and int(expiry) > time.time()
