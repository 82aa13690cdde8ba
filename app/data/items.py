"""An item's fields. The request, the reply, the table and the files all follow from this list."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Required

from pydantic import AfterValidator, StrictBool
from typing_extensions import TypedDict

from app.data.records import Attributes, Categories, Id, Time, Title, Vector, no_unknown_fields

Item = dict[str, Any]  # an item_id and some fields. One left out keeps its value; null clears it.
ValueKind = Literal["text", "texts", "numbers", "time", "flag", "object"]


@dataclass(frozen=True)
class ItemField:
    name: str
    kind: ValueKind
    rule: Any  # the type that pydantic checks a value against
    blank: bool | None = None  # its value until one is given, and once it is cleared
    describes: bool = False  # the models learn from it
    over_http: bool = True  # or only in files


# What filters can name besides attributes.
BUILT_IN = {
    "item_id": "text",
    "categories": "list",
    "published_at": "time",
    "expires_at": "time",
    "age_days": "number",
}


def _not_built_in(attributes: dict[str, Any]) -> dict[str, Any]:
    if taken := sorted(attributes.keys() & BUILT_IN):
        raise ValueError(f"every item has its own {taken[0]}: give the attribute another name")
    return attributes


ITEM_FIELDS = (
    ItemField("title", "text", Title, describes=True),
    ItemField("categories", "texts", Categories, describes=True),
    ItemField("vector", "numbers", Vector, describes=True),
    ItemField("available", "flag", StrictBool, blank=True),
    ItemField("deleted", "flag", bool, blank=False, over_http=False),
    ItemField("published_at", "time", Time),
    ItemField("expires_at", "time", Time),
    ItemField(
        "attributes", "object", Annotated[Attributes, AfterValidator(_not_built_in)], describes=True
    ),
)
HTTP_FIELDS = tuple(field for field in ITEM_FIELDS if field.over_http)


def may_close_catalogue(item: Item) -> bool:
    """A row that only hides or shows an item says nothing of what the catalogue holds."""
    named = item.keys() - {"item_id"}
    is_availability_alone = named and named <= {"available", "published_at", "expires_at"}
    return bool(item.get("closes_catalogue", not is_availability_alone))


def _row_type(item_fields: tuple[ItemField, ...], **more: Any) -> Any:
    rules = {"item_id": Required[Id]} | {field.name: field.rule | None for field in item_fields}
    row: Any = TypedDict("Item", rules | more, total=False)  # type: ignore[misc]
    row.__doc__ = "A field left out keeps its value, and null clears it."
    return no_unknown_fields(row)


PostedItem, ImportedItem = _row_type(HTTP_FIELDS), _row_type(ITEM_FIELDS, closes_catalogue=bool)
