"""Values as files hold them, to and from values as the service holds them."""

import ast
import csv
import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from app.errors import OperatorError
from app.files.columns import Type

# Text that a spreadsheet would run or that import would trim, even behind earlier escapes.
_NEEDS_ESCAPE = re.compile("^'*[-=+@\uff1d\uff0b\uff0d\uff20\\s]|\\s$")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_MAYBE_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
# 1,250.5 and 1.250,5 and 1 250: thousands between marks of one kind, and decimals after another.
_GROUPED = re.compile(
    r"-?[1-9]\d{0,2}(?P<mark>[,.'\s])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?"
)
_BINARY = re.compile(b"[\x00-\x08\x0e-\x1f]")
_FLAGS = dict.fromkeys(("true", "yes", "t", "y", "1"), True) | dict.fromkeys(
    ("false", "no", "f", "n", "0"), False
)
_EXACT_DIGITS = 1e15  # a spreadsheet keeps no more


def escape(text: str) -> str:
    return f"'{text}" if _NEEDS_ESCAPE.search(text) else text


def unescape(cell: str) -> str:
    """Undo escape(), or else trim the spaces that typing leaves."""
    return cell[1:] if cell[:1] == "'" and _NEEDS_ESCAPE.search(cell[1:]) else cell.strip()


def read_text(value: Any) -> Any:
    if type(value) is str:
        return value
    if isinstance(value, float | Decimal) and value % 1 == 0:
        if isinstance(value, float) and abs(value) >= _EXACT_DIGITS:
            raise ValueError(f"{value} has lost digits as a number: save the column as text")
        return str(int(value))
    if isinstance(value, bytes):
        return _from_bytes(value)
    return str(value) if type(value) in (int, Decimal, UUID) else value


def _from_bytes(value: bytes) -> str:
    """Some writers of Parquet do not mark text as text. Other bytes are a UUID or a hash."""
    with suppress(UnicodeError):
        if not _BINARY.search(value):
            return value.decode()
    return str(UUID(bytes=value)) if len(value) == 16 else value.hex()


def _number(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return float(value)
    if not isinstance(value, str | bytes):
        return value
    text = read_text(value).strip().replace("\u2212", "-")
    if _MAYBE_THOUSANDS.fullmatch(text):
        raise ValueError(
            f"the comma in {text!r} could mark decimals or thousands: write a point or nothing"
        )
    if not _MAYBE_GROUPED.fullmatch(text) and (grouped := _GROUPED.fullmatch(text)):
        text = text.replace(grouped["mark"], "")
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


def read_flag(value: Any) -> bool:
    try:
        return _FLAGS[str(read_text(value)).lower()]
    except KeyError:
        raise ValueError(f"{str(value)[:40]!r} is neither true nor false") from None


def read_texts(value: Any, separators: str | None = None) -> Any:
    """`separators` are characters that part a cell's entries as | does, if any were named."""
    if isinstance(value, str | bytes):
        value = _entries(read_text(value), separators)
    return [read_text(part) for part in (value if isinstance(value, list) else [value])]


def _entries(text: str, separators: str | None) -> Any:
    if text[:1] + text[-1:] == "[]":
        for parse in (json.loads, _python_list):
            with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
                return parse(text)
        raise ValueError('is not a JSON list: write ["a", "b"] or a|b')
    if text[:1] + text[-1:] == "{}":  # a PostgreSQL array
        parts = next(csv.reader([text[1:-1].replace("\n", " ")], escapechar="\\"), [])
    else:
        if not separators and "|" not in text and re.search("[,;]", text):
            raise OperatorError(
                f"{text[:40]!r} could be one entry or several: pass --list-separators ',;' "
                "to split it at either, or --list-separators '|' to keep it whole"
            )
        parts = re.split("|".join(map(re.escape, f"|{separators or ''}")), text)
    return [part.strip() for part in parts if part.strip()]


def _python_list(text: str) -> Any:
    """As pandas writes one. numpy leaves out the commas, and Python would join the entries."""
    return ast.literal_eval(re.sub(r"'\s+'", "', '", text))


def _numbers(value: Any) -> Any:
    if not isinstance(value, str):
        parts = value if isinstance(value, list) else [value]
        return [float(part) if type(part) is Decimal else part for part in parts]
    # Beside another separator, a comma is a decimal mark.
    parts = re.split(
        r"[|;]" if re.search(r"[|;]", value) else r",\s*|\s+", value.strip("[]{}() \n")
    )
    try:
        return list(map(float, parts))
    except ValueError:
        return [_number(part) for part in parts if part]


def _object(value: Any) -> Any:
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError("is not a JSON object")
    return value


READERS: dict[Type, Callable[[Any], Any]] = {
    "text": read_text,
    "flag": read_flag,
    "object": _object,
    "numbers": _numbers,
}
