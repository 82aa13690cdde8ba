"""An item's fields. The request, the reply, the table and the files all follow from this list."""

from dataclasses import dataclass
from typing import Any, Literal, Required

from pydantic import StrictBool
from typing_extensions import TypedDict

from app.data.records import Categories, Id, Time, Title, Vector, no_unknown_fields

Item = dict[str, Any]  # an item_id and some fields. One left out keeps its value; null clears it.
ValueKind = Literal["text", "texts", "numbers", "time", "flag"]


@dataclass(frozen=True)
class ItemField:
    name: str
    kind: ValueKind
    rule: Any  # the type that pydantic checks a value against
    blank: bool | None = None  # its value until one is given, and once it is cleared
    describes: bool = False  # the models learn from it
    over_http: bool = True  # or only in files


ITEM_FIELDS = (
    ItemField("title", "text", Title, describes=True),
    ItemField("categories", "texts", Categories, describes=True),
    ItemField("vector", "numbers", Vector, describes=True),
    ItemField("available", "flag", StrictBool, blank=True),
    ItemField("deleted", "flag", bool, blank=False, over_http=False),
    ItemField("published_at", "time", Time),
    ItemField("expires_at", "time", Time),
)
HTTP_FIELDS = tuple(field for field in ITEM_FIELDS if field.over_http)


def is_availability_alone(item: Item) -> bool:
    """Such a row hides or shows one item, and says nothing of what the catalogue holds."""
    named = item.keys() - {"item_id"}
    return bool(named) and named <= {"available", "published_at", "expires_at"}


def _row_type(item_fields: tuple[ItemField, ...]) -> Any:
    rules = {"item_id": Required[Id]} | {field.name: field.rule | None for field in item_fields}
    row: Any = TypedDict("Item", rules, total=False)  # type: ignore[misc]
    row.__doc__ = "A field left out keeps its value, and null clears it."
    return no_unknown_fields(row)


PostedItem, ImportedItem = _row_type(HTTP_FIELDS), _row_type(ITEM_FIELDS)
