"""Finds each field among a file's own column names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from app.data.terms import folded
from app.errors import OperatorError
from app.files.columns import COLUMNS, REQUIRED

Header = Sequence[object]

_OTHER_NAMES = {
    "user_id": ("user",),
    "item_id": ("item",),
    "timestamp": ("time", "date", "datetime", "ts"),
    "categories": ("category", "genres"),
    "vector": ("embedding",),
    "group_id": ("group",),
}
# A column of one of these names marks an export from GA4, Segment, Mixpanel or Amplitude.
_ANALYTICS_COLUMNS = (
    *("user_pseudo_id", "anonymous_id", "original_timestamp", "traits", "previous_id"),
    *("properties", "distinct_id", "amplitude_id", "event_properties"),
)
_ITEM_NAMES = ("item_id", "product_id", "content_id", "products.product_id", "items.item_id")
# In each row of such an export, the first of these that is filled.
_ANALYTICS_NAMES = {
    "user_id": (
        *("user_id", "user_pseudo_id", "anonymous_id"),
        *("properties.user_id", "distinct_id", "properties.distinct_id"),
        *("device_id", "amplitude_id"),
    ),
    "item_id": tuple(
        parent + name
        for parent in ("", "properties.", "event_properties.", "event_params.")
        for name in _ITEM_NAMES
    ),
    "timestamp": (
        *("timestamp", "event_timestamp", "event_time", "time", "properties.time"),
        *("original_timestamp", "received_at"),
    ),
    "event_type": ("event_type", "event_name", "event_text", "event"),
    # Amplitude's own event_id is a counter that starts anew on each device.
    "event_id": ("message_id", "insert_id", "properties.insert_id", "uuid", "id"),
}


@lru_cache(maxsize=10_000)
def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", folded(name))


def plain(name: object) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return _plain(str(name or ""))


@dataclass(frozen=True)
class Place:
    column: int
    path: tuple[str, ...] = ()  # the names that lead further in, where the column is nested


@dataclass(frozen=True)
class Layout:
    places: dict[str, list[Place]]  # by field. The first that is filled counts.
    time_of_day: int | None  # a `time` column that goes with a `date` column
    is_analytics: bool

    @property
    def columns(self) -> set[int | None]:
        return {self.time_of_day, *(p.column for places in self.places.values() for p in places)}


@dataclass(frozen=True)
class Matcher:
    kind: str
    chosen: dict[str, list[str]]  # the caller's own names, by field; none to leave one out

    def found(self, header: Header) -> dict[str, list[list[Place]]]:
        """For each name that a field goes by, in turn, every column that has that name."""
        is_analytics, found = self._is_analytics(header), {}
        for field in COLUMNS[self.kind] | self.chosen:
            names = self.chosen.get(field, _ANALYTICS_NAMES.get(field) if is_analytics else None)
            if names is None:
                groups = [self._by_usual_name(field, header)]
            else:
                groups = [_by_name(name, header) for name in names]
            if any(groups):
                found[field] = list(filter(None, groups))
        return found

    def _by_usual_name(self, field: str, header: Header) -> list[Place]:
        of_fields = (names for other, names in self.chosen.items() if other in COLUMNS[self.kind])
        taken = {plain(name) for names in of_fields for name in names}
        for accepted in ({plain(field)}, set(_OTHER_NAMES.get(field, ()))):
            free = accepted - taken
            if places := [Place(i) for i, name in enumerate(header) if plain(name) in free]:
                return places
        return []

    def _is_analytics(self, header: Header) -> bool:
        if self.kind != "events" or not {*map(plain, header)} & {*map(plain, _ANALYTICS_COLUMNS)}:
            return False
        return not all(self._by_usual_name(field, header) for field in REQUIRED[self.kind])

    def missing(self, header: Header) -> list[str]:
        found = self.found(header)
        wanted = [*REQUIRED[self.kind], *(field for field, names in self.chosen.items() if names)]
        return [field for field in dict.fromkeys(wanted) if field not in found]

    def layout(self, header: Header) -> Layout:
        found, time_of_day = self.found(header), None
        moments = {plain(header[place.column]): place for place in found.get("timestamp", [[]])[0]}
        if moments.keys() == {"date", "time"}:
            found["timestamp"], time_of_day = [[moments["date"]]], moments["time"].column
        for field, groups in found.items():
            if len(group := max(groups, key=len)) > 1:
                names = " and ".join(repr(header[place.column]) for place in group)
                raise OperatorError(
                    f"{names} could both be {field}: choose with --column {field}=NAME"
                )
        places = {field: [place for [place] in groups] for field, groups in found.items()}
        return Layout(places, time_of_day, self._is_analytics(header))


def _by_name(name: str, header: Header) -> list[Place]:
    """A column of that very name, or else of one like it, or else one that a dotted path enters."""
    outer, *path = name.split(".")
    return (
        [Place(i) for i, other in enumerate(header) if other == name]
        or [Place(i) for i, other in enumerate(header) if plain(other) == plain(name)]
        or [Place(i, tuple(path)) for i, other in enumerate(header) if plain(other) == plain(outer)]
    )
