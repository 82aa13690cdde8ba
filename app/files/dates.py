"""The ways that people write times, read without guessing."""

import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Literal

from dateutil import parser

from app import times
from app.errors import OperatorError
from app.files.cells import read_text

Style = Literal["day-first", "month-first", "unix", "excel"]

_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)(.*)")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_COMPACT = re.compile(r"(19|20)\d{6}(\d{4}|\d{6})?")
# What dateutil misreads or refuses, and what it needs instead.
_RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\(.*\)$|(?<=/\d{4}):", " "),  # a browser's name for the zone; a web log's colon
        (r"(?<=[\d,][ T])(\d\d?)\.(\d\d)\.(\d\d)(?!\d)", r"\1:\2:\3"),
        (r"(?<=[\d,][ T])(\d\d?)\.(\d\d)(?![\d.])", r"\1:\2"),  # 21.45
        (r"( [-+]\d{4}) ([A-Z]+|[-+]\d+)( m=.*)?$", r"\1"),  # Go's second name for the zone
        (r"(:[\d.]+(?: ?[AP]M)?) ?(?![AP]M)[A-Z]{2,5} ?(?=[-+]\d)", r"\1 "),  # GMT+2 is ahead
    ]
]
_DATE_AND_OFFSET = re.compile(r"\d{4}-\d\d-\d\d ?[-+][\d:]+")
_ORDINALS_BELOW = 10**7  # seconds, which end in April 1970
_SPREADSHEET_DAYS, _SPREADSHEET_DAY_OF_1970 = (10_000, 100_000), 25_569
# Parsing against both shows which parts of a date the text left out.
_DEFAULTS = datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC)


class TimeReader:
    """Reads one file's times as RFC 3339 or Unix numbers, which the records then check."""

    def __init__(self, style: Style | None, all_values: Callable[[], Iterable[Any]]) -> None:
        self._style, self._all_values = style, all_values

    def __call__(self, value: Any) -> Any:
        if isinstance(value, date):
            return value.isoformat()
        if isinstance(value, bool) or not isinstance(value, str | bytes | int | float | Decimal):
            return value
        text = str(read_text(value) if isinstance(value, bytes) else value).strip()
        if _NUMBER.fullmatch(text):
            return self._from_number(text)
        if text[4:5] == "-":
            with suppress(ValueError):
                times.parse_text(text)
                return text
            if _DATE_AND_OFFSET.fullmatch(text):
                raise ValueError(f"{text!r} has a zone but no time of day")
        if match := _DAY_AND_MONTH.fullmatch(text):
            return self._from_day_and_month(match)
        return _from_words(text)

    def _from_number(self, text: str) -> float | str:
        number = float(text) if "." in text or len(text) > 30 else int(text)
        if self._style == "excel":
            return round((number - _SPREADSHEET_DAY_OF_1970) * 86_400, 3)
        if (self._style != "unix" and number < 1e8) or number > 1e13:
            if _COMPACT.fullmatch(text):
                return _from_words(text)
            if _SPREADSHEET_DAYS[0] <= number < _SPREADSHEET_DAYS[1]:
                raise OperatorError(
                    f"{text} could be a spreadsheet's day number or Unix seconds: "
                    "pass --dates excel or --dates unix"
                )
            if 1_800 <= number <= 2_200:
                raise OperatorError(
                    f"{text} could be a year or Unix seconds: give a date, or pass --dates unix"
                )
            if 0 <= number < _ORDINALS_BELOW:
                raise ValueError(
                    f"{text} is not a time, unless early in 1970 (--dates unix). The service "
                    "learns from when people come back, so it needs real times and not an order"
                )
        return number

    def _from_day_and_month(self, match: re.Match[str]) -> str:
        first, mark, second, year, rest = match.groups()
        if self._style not in ("day-first", "month-first") and int(first) != int(second):
            self._style = self._order_in_file() or ("day-first" if mark == "." else None)
            if self._style is None:
                raise OperatorError(
                    f"{match[0]!r} could have the day or the month first, and no row settles it: "
                    "pass --dates day-first or --dates month-first"
                )
        day, month = (first, second) if self._style == "day-first" else (second, first)
        if len(year) == 2:
            year = f"{19 if int(year) >= 70 else 20}{year}"
        try:
            start = date(int(year), int(month), int(day)).isoformat()
        except ValueError:
            raise ValueError(f"{match[0]!r} is not a {self._style or 'real'} date") from None
        return self(start + rest)

    def _order_in_file(self) -> Style | None:
        for value in self._all_values():
            match = _DAY_AND_MONTH.fullmatch(value.strip()) if isinstance(value, str) else None
            if match and (int(match[1]) > 12) != (int(match[3]) > 12):
                return "day-first" if int(match[1]) > 12 else "month-first"
        return None


def _from_words(text: str) -> str:
    problem = ValueError(f"{text[:40]!r} is not a whole date: use a form like 2026-03-01T12:00:00Z")
    if len(text) > 80 or not re.search(r"\d{4}|[A-Za-z]{3}.*\d", text):
        raise problem

    plain = text
    for pattern, replacement in _RESPELLINGS:
        plain = pattern.sub(replacement, plain)

    def zone(name: str | None, offset: int | None) -> Any:
        if offset is None and name is not None:
            raise LookupError(name)
        return offset

    try:
        with warnings.catch_warnings(action="ignore"):
            one, other = (
                parser.parse(plain, default=d.replace(tzinfo=None), tzinfos=zone) for d in _DEFAULTS
            )
    except LookupError as zone_name:
        raise ValueError(
            f"the zone {zone_name} is ambiguous: give an offset, as in -05:00"
        ) from None
    except (ValueError, OverflowError):
        raise problem from None
    if one != other:
        raise problem
    return times.to_text(times.from_datetime(one))
