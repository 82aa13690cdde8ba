"""Values as files hold them, to and from values as the service holds them."""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from app.errors import OperatorError
from app.files.columns import Type

# Text that a spreadsheet would run or that import would trim, even behind earlier escapes.
_NEEDS_ESCAPE = re.compile("^'*[-=+@\uff1d\uff0b\uff0d\uff20\\s]|\\s$")
_DECIMAL_COMMA = re.compile(r"\d+,\d+")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_MAYBE_GROUPED = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_FLAGS = dict.fromkeys(("true", "yes", "t", "y", "1"), True) | dict.fromkeys(
    ("false", "no", "f", "n", "0"), False
)
_EXACT_DIGITS = 1e15  # a spreadsheet keeps no more


def escape(text: str) -> str:
    return f"'{text}" if _NEEDS_ESCAPE.search(text) else text


def unescape(cell: str) -> str:
    """Undo escape(), or else trim the spaces that typing leaves."""
    return cell[1:] if cell[:1] == "'" and _NEEDS_ESCAPE.search(cell[1:]) else cell.strip()


def _text(value: Any) -> Any:
    if type(value) is str:
        return value
    if isinstance(value, float | Decimal) and value % 1 == 0:
        if isinstance(value, float) and abs(value) >= _EXACT_DIGITS:
            raise ValueError(f"{value} has lost digits as a number: save the column as text")
        return str(int(value))
    return str(value) if type(value) is int else value


def _number(value: Any) -> Any:
    if not isinstance(value, str | Decimal):
        return value
    text = str(value).strip()
    if _MAYBE_THOUSANDS.fullmatch(text):
        raise ValueError(
            f"the comma in {text!r} could mark decimals or thousands: write a point or nothing"
        )
    try:
        return float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a number") from None


class NumberReader:
    """Reads one file's numbers, and stops if its points might mark thousands."""

    def __init__(self) -> None:
        self._comma = self._point = ""

    def __call__(self, value: Any) -> Any:
        if type(value) is str:
            self._comma = value if _DECIMAL_COMMA.fullmatch(value) else self._comma
            self._point = value if _MAYBE_GROUPED.fullmatch(value) else self._point
            if self._comma and self._point:
                raise OperatorError(
                    f"{self._comma} has a decimal comma, so the point in {self._point} could mark "
                    "thousands: save numbers without separators for thousands"
                )
        return _number(value)


def _flag(value: Any) -> bool:
    try:
        return _FLAGS[str(_text(value)).lower()]
    except KeyError:
        raise ValueError(f"{str(value)[:40]!r} is neither true nor false") from None


def _texts(value: Any) -> Any:
    if isinstance(value, str) and value[:1] == "[" and value[-1] == "]":
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise ValueError('is not a JSON list: write ["a", "b"] or a|b') from None
    elif isinstance(value, str):
        value = [part.strip() for part in value.split("|") if part.strip()]
    return [_text(part) for part in (value if isinstance(value, list) else [value])]


def _numbers(value: Any) -> Any:
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    # Beside another separator, a comma is a decimal mark.
    parts = re.split(
        r"[|;]" if re.search(r"[|;]", value) else r",\s*|\s+", value.strip("[]{}() \n")
    )
    try:
        return list(map(float, parts))
    except ValueError:
        return [_number(part) for part in parts if part]


READERS: dict[Type, Callable[[Any], Any]] = {
    "text": _text,
    "flag": _flag,
    "texts": _texts,
    "numbers": _numbers,
}
