"""Requests that can be answered, but probably do not mean what their sender thinks."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from app.data.catalogue import Catalogue
from app.data.filters.syntax import literal_value, owner_and_name, parse
from app.data.records import PLACEHOLDERS
from app.data.terms import folded
from app.errors import suggestion
from app.recommend.request import ListRequest

MOST_WARNINGS = 5


def request_warnings(catalogue: Catalogue, request: ListRequest) -> list[str]:
    return list(islice(_warnings(catalogue, request), MOST_WARNINGS))


def _warnings(catalogue: Catalogue, request: ListRequest) -> Iterable[str]:
    if request.similar_to is not None and catalogue.present_key(request.similar_to) is None:
        yield f"similar_to: no item has the id {request.similar_to!r}."
    named_ids = [("recent", request.recent), ("items", request.candidates or ())]
    for rules in request.restrictions:
        named_ids.append(("exclude", rules.exclude))
        for parameter in ("category", "exclude_category"):
            yield from _of_categories(catalogue, parameter, getattr(rules, parameter))
        for text in rules.filter:
            yield from _of_categories(catalogue, "filter", _categories_in(text))
        for name in rules.exclude_type:
            if hint := _to_repeat("exclude_type", name):
                yield f"exclude_type: {name!r} is taken for one type.{hint}"
    for parameter, item_ids in named_ids:
        for item_id in item_ids:
            if catalogue.key_of(item_id) is None and (hint := _to_repeat(parameter, item_id)):
                yield f"{parameter}: no item has the id {item_id!r}.{hint}"


def _of_categories(catalogue: Catalogue, parameter: str, names: Iterable[str]) -> Iterable[str]:
    for name in names:
        if folded(name) not in (in_use := catalogue.categories_in_use):
            hint = _to_repeat(parameter, name) or suggestion(name, in_use.values())
            yield f"{parameter}: no item has the category {name!r}.{hint}"


@lru_cache(maxsize=256)
def _categories_in(text: str) -> list[str]:
    names: list[Any] = []
    for test in parse(text).find_data("in"):
        if ("", "categories") in map(owner_and_name, test.find_data("name")):
            names += map(literal_value, test.find_data("literal"))
    return [name for name in names if isinstance(name, str)]


def placeholder_warnings(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return [
        f"{field}: {value!r} is taken for an id, but looks like a missing value."
        for field in ("user_id", "item_id", "event_id")
        for value in sorted(PLACEHOLDERS.intersection(row.get(field) for row in rows))
    ]


def _to_repeat(parameter: str, value: str) -> str:
    if parameter == "filter" or ("," not in value and "|" not in value):
        return ""
    if parameter == "items":
        return " For several, give each its own place in the list."
    return f" For several, repeat the parameter: {parameter}=a&{parameter}=b."
