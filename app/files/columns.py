"""Which columns each kind of file has, and how a file's own names map to them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from app.data.items import ITEM_FIELDS, ValueKind
from app.errors import OperatorError

Type = ValueKind | Literal["number", "integer"]

COLUMNS: dict[str, dict[str, Type]] = {
    "events": {
        **{"user_id": "text", "item_id": "text", "timestamp": "time", "event_type": "text"},
        **{"weight": "number", "duration": "number", "event_id": "text", "rating": "number"},
    },
    "arrivals": {
        **{"user_id": "text", "timestamp": "time", "items": "texts", "weights": "numbers"},
        **{"ended_at": "time", "event_id": "text"},
    },
    "items": {"item_id": "text", **{field.name: field.kind for field in ITEM_FIELDS}},
    "users": {
        "user_id": "text",
        "group_id": "text",
        "arm": "text",
        "assigned_at": "time",
        "experiment": "text",
    },
    "erasures": {"user_mark": "text", "row_mark": "text"},
    "models": {
        **{"user_id": "text", "impulse": "numbers", "utility": "numbers", "base_rate": "number"},
        **{"impulse_decay": "number", "utility_decay": "number", "utility_error": "number"},
        **{"expected_visits_next_7_days": "number", "visits": "integer", "fitted_at": "time"},
    },
    "recommendations": {
        **{"user_id": "text", "rank": "integer", "item_id": "text", "score": "number"},
        **{"objective": "text", "source": "text", "arm": "text"},
    },
}
# A file needs its times, or importing it twice would store everything twice.
REQUIRED = {
    "events": ("user_id", "item_id", "timestamp"),
    "arrivals": ("user_id", "timestamp", "items"),
    "items": ("item_id",),
    "users": ("user_id",),
    "erasures": ("user_mark", "row_mark"),
}
_OTHER_NAMES = {
    "user_id": ("user",),
    "item_id": ("item",),
    "timestamp": ("time", "date", "datetime", "ts"),
    "categories": ("category", "genres"),
    "vector": ("embedding",),
    "group_id": ("group",),
}


def plain(name: object) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name or "")).casefold())


@dataclass(frozen=True)
class Matcher:
    kind: str
    chosen: dict[str, str]  # the caller's own names, by field; empty to leave one out

    def places(self, header: Sequence[object]) -> dict[str, list[int]]:
        """Every column that each field could be."""
        names, found = [plain(name) for name in header], {}
        taken = {plain(name) for name in self.chosen.values()}
        for field in COLUMNS[self.kind]:
            if self.chosen.get(field) == "":
                continue
            if field in self.chosen:
                exact = [i for i, name in enumerate(header) if name == self.chosen[field]]
                found[field] = exact or [
                    i for i, n in enumerate(names) if n == plain(self.chosen[field])
                ]
                continue
            for accepted in ((plain(field),), _OTHER_NAMES.get(field, ())):
                found[field] = [i for i, n in enumerate(names) if n in accepted and n not in taken]
                if found[field]:
                    break
        return {field: places for field, places in found.items() if places}

    def missing(self, header: Sequence[object]) -> list[str]:
        places = self.places(header)
        return [
            field
            for field in dict.fromkeys([*REQUIRED[self.kind], *self.chosen])
            if field not in places and self.chosen.get(field) != ""
        ]

    def time_of_day(self, header: Sequence[object]) -> int | None:
        """The `time` column, if the timestamp is spread over it and a `date` column."""
        places = {plain(header[place]): place for place in self.places(header).get("timestamp", [])}
        return places["time"] if places.keys() == {"date", "time"} else None

    def match(self, header: Sequence[object]) -> dict[str, int]:
        places = self.places(header)
        if self.time_of_day(header) is not None:
            places["timestamp"].remove(self.time_of_day(header) or 0)
        for field, candidates in places.items():
            if len(candidates) > 1:
                names = " and ".join(repr(header[place]) for place in candidates)
                raise OperatorError(
                    f"{names} could both be {field}: choose with --column {field}=NAME"
                )
        return {field: candidates[0] for field, candidates in places.items()}
