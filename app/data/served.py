"""The record of one list that was served."""

import re
import secrets
from typing import NamedTuple

from app import times

KEPT_FOR = 30 * times.DAY
MOST_RECORDED_ITEMS = 1_000
UNKNOWN_ITEM = -1  # a candidate of /rank's that has no key
NOBODY = ""  # the user of a /similar that names none

_LIST_ID = re.compile("[0-9a-f]{24}")


class ServedList(NamedTuple):
    list_id: str
    user_id: str
    served_at: int
    scenario: str | None
    experiment: str | None
    arm: str | None
    exported: bool
    first_place: int  # its offset
    item_keys: bytes  # int32


def new_list_id(moment: int) -> str:
    """They sort by time, so that new ones are stored side by side."""
    return f"{moment // 1_000:012x}{secrets.token_hex(6)}"


def is_list_id(value: object) -> bool:
    """Trackers use the name `list_id` for lists of their own too."""
    return isinstance(value, str) and _LIST_ID.fullmatch(value) is not None


class Outcome(NamedTuple):
    """An event, as far as lists are credited with it."""

    time: int
    item_key: int
    event_type: str | None
    weight: float
    list_id: str | None
