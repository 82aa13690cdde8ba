"""Times. Inside the service an instant is an integer: microseconds since 1970, in UTC."""

import re
import time
from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3_600 * SECOND, 86_400 * SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_EARLIEST = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
_LATEST = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
# Each unit takes over where the one before would pass the year 2600 (seconds) or 9999.
_MILLISECONDS_ABOVE, _MICROSECONDS_ABOVE, _NANOSECONDS_ABOVE = 2e10, 2.6e14, 2.6e17
_NUMBER = re.compile(r"-?\d+(\.\d*)?([eE][+-]?\d+)?")
# Python would take an offset after a date for its time, and 21.45 for 21:00:00.45.
_MISREAD = re.compile(r"\d{4}-?\d\d-?\d\d([-+]|.\d\d(:?\d\d)?[.,])")
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")


def now() -> int:
    return time.time_ns() // 1000


def from_datetime(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND


def to_text(instant: int) -> str:
    return (_EPOCH + timedelta(microseconds=instant)).isoformat().replace("+00:00", "Z")


def parse(value: object) -> int:
    """Read RFC 3339 (UTC if it has no zone), or Unix time in any unit from s to ns."""
    if type(value) is str:
        if not _NUMBER.fullmatch(value):
            return _checked(parse_text(value))
        if _COMPACT_DATE.fullmatch(value):
            raise ValueError(f"{value!r} could be a date or Unix seconds: write it as YYYY-MM-DD")
        value = int(value) if value.isdecimal() and len(value) < 30 else float(value)
    if type(value) is not int and type(value) is not float:
        raise ValueError("must be an RFC 3339 time or a number of Unix seconds")
    if value > _MICROSECONDS_ABOVE:
        return _checked(value // 1000 if value > _NANOSECONDS_ABOVE else value)
    return _checked(value * (1000 if value > _MILLISECONDS_ABOVE else SECOND))


def parse_text(text: str) -> int:
    try:
        if _MISREAD.match(text):
            raise ValueError
        return from_datetime(datetime.fromisoformat(text.upper()))
    except ValueError:
        raise ValueError(
            f"{text[:40]!r} is not a time: use RFC 3339 (2026-03-01T12:00:00Z) or Unix seconds"
        ) from None


def _checked(instant: float) -> int:
    if not _EARLIEST <= instant <= _LATEST:
        raise ValueError(
            "is outside the years 1 to 9999: a number is Unix time, in s, ms, µs or ns"
        )
    return round(instant)
