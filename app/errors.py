"""Failures that are the operator's or the caller's to fix, as opposed to bugs."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

INTERRUPTED = 130  # the exit code after Ctrl-C
MOST_NAMES_COMPARED = 2_000


class OperatorError(Exception):
    """Shown as a plain message, without a traceback."""


class Conflict(OperatorError):
    """It cannot be done while things stand as they do."""


class InvalidParameter(OperatorError):
    """It is well formed, but makes no sense with what is stored."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest name, if any is near."""
    spellings = {other.casefold(): other for other in islice(known, MOST_NAMES_COMPARED)}
    nearest = get_close_matches(name.casefold()[:100], spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
