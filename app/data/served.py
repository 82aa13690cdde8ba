"""The record of one list that was served."""

import re
import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app import times
from app.arrays import Floats, Ints, distinct

KEPT_FOR = 30 * times.DAY
REMEMBERED_DAYS, STALENESS_HALF_LIFE, SEEN_PLACES = 14, 7, 30
# A chance is multiplied by exp(-fatigue · staleness). This holds until lists have taught more.
USUAL_FATIGUE = 0.1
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
    fatigue: float | None  # that its order allowed for; only the default objective does
    item_keys: bytes  # int32


def staleness(earlier_lists: Sequence[tuple[int, bytes]]) -> tuple[Ints, Floats]:
    """The items of these lists, each with log(1 + its days in them), where old days fade."""
    by_age: dict[int, list[Ints]] = {0: [np.zeros(0, np.int32)]}
    for age, item_keys in earlier_lists:
        by_age.setdefault(age, []).append(np.frombuffer(item_keys, "<i4")[:SEEN_PLACES])
    days = [distinct(np.concatenate(parts)) for parts in by_age.values()]
    weights = np.repeat(0.5 ** (np.array(list(by_age)) / STALENESS_HALF_LIFE), list(map(len, days)))
    items, places = np.unique(np.concatenate(days), return_inverse=True)
    return items, np.log1p(np.bincount(places, weights))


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
