"""Segment's messages, as events and merges."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from app import times
from app.data.commerce import event_type_of, words_of
from app.data.records import PLACEHOLDERS, DatedMerge, Event
from app.data.served import is_list_id

CALLS = ("track", "identify", "alias", "page", "screen", "group")
# Less is more likely the time on the way than a wrong clock.
LEAST_SKEW = times.MINUTE
_ITEM_NAMES = ("item_id", "product_id", "content_id", "itemId", "productId", "contentId")
_EARLIER_IDS = {"identify": ("anonymousId",), "alias": ("previousId", "anonymousId")}
_EVENT, _MERGE = TypeAdapter(Event), TypeAdapter(DatedMerge)

Message = Mapping[str, Any]


@dataclass(frozen=True)
class Meaning:
    events: list[dict[str, Any]] = field(default_factory=list)
    merges: list[Any] = field(default_factory=list)  # one of an id into itself only names a user

    @property
    def is_used(self) -> bool:
        return bool(self.events) or any(row["user_id"] != row["into"] for row in self.merges)


def meaning_of(call: str, message: Message, sent_at: object, now: int) -> Meaning:
    """Raises ValueError for a message that breaks Segment's rules or this service's."""
    user_id, anonymous_id = _given(message, "userId"), _given(message, "anonymousId")
    if user_id is None and anonymous_id is None:
        raise ValueError("it needs a userId or an anonymousId")
    try:
        visitor = anonymous_id if user_id is None else user_id
        if call == "track" and (rows := _events(message, visitor, sent_at, now)):
            return Meaning(events=[{**row, "is_anonymous": user_id is None} for row in rows])
        if user_id is not None:
            earlier = _given(message, *_EARLIER_IDS.get(call, ()))
            merge = {"user_id": user_id if earlier is None else earlier, "into": user_id}
            merge["merged_at"] = _moment(message, sent_at, now)
            return Meaning(merges=[_MERGE.validate_python(merge)])
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(
            f"{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}"
        ) from None
    return Meaning()


def _given(values: object, *names: str) -> Any:
    """The first of these that is there. Scripts may write `undefined` for one that is not."""
    for name in names if isinstance(values, dict) else ():
        value = values.get(name)  # type: ignore[attr-defined]
        if value not in (None, "") and not (isinstance(value, str) and value in PLACEHOLDERS):
            return int(value) if isinstance(value, float) and value.is_integer() else value
    return None


def _events(message: Message, user_id: object, sent_at: object, now: int) -> list[Event]:
    properties, name = message.get("properties"), _given(message, "event")
    if not isinstance(name, str):
        raise ValueError("a track call needs an event")
    products = _given(properties, "products")
    listed = (
        (
            _given(one, *_ITEM_NAMES, "id", "sku") if isinstance(one, dict) else one
            for one in products
        )
        if isinstance(products, list)
        else ()
    )
    item_ids = [item_id for item_id in listed if item_id is not None] or [
        _given(properties, *_ITEM_NAMES)
    ]
    if item_ids == [None]:
        return []
    row = {
        "user_id": user_id,
        "timestamp": _moment(message, sent_at, now),
        "event_type": event_type_of(name),
        "event_id": _given(message, "messageId"),
        "list_id": list_id if is_list_id(list_id := _given(properties, "list_id")) else None,
        "rating": _rating(name, _given(properties, "rating")),
    }
    return [_EVENT.validate_python(row | {"item_id": item_id}) for item_id in item_ids]


def _rating(name: str, value: object) -> float | None:
    """Other events may carry the item's average. Segment's own example sends it as text."""
    if value is None or not {"review", "reviewed", "rate", "rated", "rating"} & words_of(name):
        return None
    try:
        return float(str(value))
    except ValueError:
        return None


def _moment(message: Message, sent_at: object, now: int) -> str:
    """A device's clock may be wrong, by as much as its sentAt differs from now."""
    stated = _given(message, "timestamp", "originalTimestamp")
    if stated is None:
        return times.to_text(now)
    sent_at = sent_at or _given(message, "sentAt")
    skew = 0 if sent_at is None else now - times.parse(sent_at)
    moment = times.parse(stated) + (skew if abs(skew) >= LEAST_SKEW else 0)
    return times.to_text(min(max(moment, -1), now + 2 * times.DAY))  # the records refuse both ends
