"""Requests that can be answered, but probably do not mean what their sender thinks."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

from app.data.catalogue import Catalogue
from app.data.terms import folded
from app.recommend.request import ListRequest

MOST_WARNINGS, MOST_COMPARED = 5, 2_000


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest name, if any is near."""
    spellings = {folded(other): other for other in islice(known, MOST_COMPARED)}
    nearest = get_close_matches(folded(name)[:100], spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""


def request_warnings(catalogue: Catalogue, request: ListRequest) -> list[str]:
    return list(islice(_warnings(catalogue, request), MOST_WARNINGS))


def _warnings(catalogue: Catalogue, request: ListRequest) -> Iterable[str]:
    for parameter in ("category", "exclude_category"):
        for name in getattr(request, parameter):
            if folded(name) not in catalogue.categories_in_use:
                hint = _to_repeat(parameter, name) or suggestion(
                    name, catalogue.categories_in_use.values()
                )
                yield f"{parameter}: no item has the category {name!r}.{hint}"
    for parameter in ("exclude", "recent"):
        for item_id in getattr(request, parameter):
            if catalogue.key_of(item_id) is None and (hint := _to_repeat(parameter, item_id)):
                yield f"{parameter}: no item has the id {item_id!r}.{hint}"


def _to_repeat(parameter: str, value: str) -> str:
    if "," not in value and "|" not in value:
        return ""
    return f" For several, repeat the parameter: {parameter}=a&{parameter}=b."
