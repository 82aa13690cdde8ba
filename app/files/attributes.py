"""Columns that become attributes. Text files do not say what a column holds, so its values must."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import date
from typing import Any

from app.data.attributes import Kind, kind_of
from app.data.records import PLACEHOLDERS
from app.errors import OperatorError
from app.files.cells import NumberReader, read_flag, read_text, read_texts

PREFIX = "attributes."  # before an attribute's name, it makes a field's

_CODE = re.compile(r"0\d+|\+\d+|\d{16,}")  # as a number it would lose a digit or a sign
_NUMBER = re.compile(r"[-\u2212]?[\d.,'\s]*\d([eE][-+]?\d+)?")
_DOTTED = re.compile(r"\d+\.\d\d?\.[\d.]+")  # a date or a version
_NOT_AVAILABLE = {"NA", "N/A", "n/a", "-"}  # missing, unless the column holds text


class AttributeReader:
    def __init__(
        self,
        name: str,
        kind: Kind | None,
        all_values: Callable[[], Iterable[Any]],
        separators: str | None,
    ) -> None:
        self.kind, self._name, self._all_values = kind, name, all_values
        self._separators, self._number = separators, NumberReader()

    def __call__(self, value: Any) -> Any:
        self.kind = self.kind or self._kind_in_file()
        if isinstance(value, date):
            return value.isoformat()
        if self.kind == "list":
            return read_texts(value, self._separators or "|")
        if self.kind == "text":
            return str(value) if isinstance(value, float | bool) and value % 1 else read_text(value)
        if type(value) is str and value in _NOT_AVAILABLE:
            return None
        if self.kind == "flag":
            return read_flag(value)
        number = self._number(value)
        return (
            int(number)
            if type(number) is float and number.is_integer() and abs(number) < 2**53
            else number
        )

    def _kind_in_file(self) -> Kind:
        kinds, examples = Counter[str](), {}
        for value in self._all_values():
            if kind := self._kind_of_cell(value):
                kinds[kind] += 1
                examples[kind] = value
        if kinds["list"] or kinds["code"] or not kinds:
            return "list" if kinds["list"] else "text"
        [(usual, count)] = kinds.most_common(1)
        if count == kinds.total() or usual == "text":
            return usual  # type: ignore[return-value]
        odd = next(value for kind, value in examples.items() if kind != usual)
        raise OperatorError(
            f"{self._name} mostly holds {usual}s, but also {str(odd)[:40]!r}: say which with "
            f"--attributes {self._name}:{usual} or {self._name}:text"
        )

    def _kind_of_cell(self, value: Any) -> str | None:
        if value is None or value != value:  # NaN
            return None
        if isinstance(value, int | float | list):
            return kind_of(value)
        text = str(read_text(value))
        if text in PLACEHOLDERS or text in _NOT_AVAILABLE:
            return None
        if any(mark in text for mark in f"|{self._separators or ''}") or text[:1] + text[-1:] in (
            "[]",
            "{}",
        ):
            return "list"
        if text.lower() in ("true", "false", "yes", "no"):
            return "flag"
        if _CODE.fullmatch(text):
            return "code"
        return "number" if _NUMBER.fullmatch(text) and not _DOTTED.fullmatch(text) else "text"
