"""Ids that another program has spoiled on the way. Read as they stand, they would mix people up."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Literal

from app.data.records import PLACEHOLDERS
from app.errors import OperatorError
from app.files.cells import read_text

IdStyle = Literal["keep", "whole"]

_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d+")
_WHOLE_WITH_POINT = re.compile(r"(-?\d{1,15})\.0+")
_WHOLE = re.compile(r"-?\d+(\.0+)?")
_KEEP = "--ids keep takes ids as they are written"


class IdReader:
    """Reads one column of a file."""

    def __init__(self, style: IdStyle | None, all_values: Callable[[], Iterable[Any]]) -> None:
        self._style, self._all_values = style, all_values

    def __call__(self, value: Any) -> Any:
        text = read_text(value)
        if type(text) is not str or self._style == "keep":
            return text
        if text in PLACEHOLDERS:
            raise ValueError(f"{text!r} stands for a missing value, not an id ({_KEEP})")
        if "+" in text and _ROUNDED.fullmatch(text):
            raise ValueError(
                f"{text} has lost its digits in a spreadsheet: save the column as text ({_KEEP})"
            )
        if text[-1:] == "0" and (match := _WHOLE_WITH_POINT.fullmatch(text)):
            if self._style == "whole":
                return match[1]
            if self._are_all_whole:
                raise OperatorError(
                    f"the id {text} looks like {match[1]} saved as a decimal number, and would not "
                    f"match it: --ids whole reads it as {match[1]}, and {_KEEP}"
                )
        return text

    @cached_property
    def _are_all_whole(self) -> bool:
        """Beside 1.1, the id 1.0 is meant as written."""
        texts = (value for value in self._all_values() if type(value) is str)
        return all("." not in text or _WHOLE.fullmatch(text) for text in texts)
