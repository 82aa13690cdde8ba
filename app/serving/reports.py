"""The catalogue report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NotRequired

import numpy as np
from sqlalchemy import Connection
from typing_extensions import TypedDict

from app.analysis.effects import ItemEffects, category_contents, item_effects, why_not
from app.analysis.intervals import Estimate
from app.arrays import Bools, Floats, Ints
from app.data.catalogue import Catalogue
from app.models.returns.model import ReturnsModel
from app.serving.service import Service
from app.store.items import titles_of
from app.store.search import search_items

NOTE = (
    "Scores compare each row with the typical item opened, for the average user. "
    "They are associations, not proven effects."
)

Order = Literal["lasting", "fleeting", "utility", "impulse"]
SORT_KEYS = {"impulse": (0, -1), "utility": (1, -1), "lasting": (2, -1), "fleeting": (2, 1)}
Subject = Literal["items", "categories"]
# The contents of what a search found, and a way to name the few that a page shows.
Matches = tuple[Floats, Callable[[Ints], list[dict[str, Any]]]]


class Entry(TypedDict):
    item_id: NotRequired[str]
    title: NotRequired[str | None]
    category: NotRequired[str]
    items: NotRequired[int]
    impulse: Estimate | None
    utility: Estimate | None
    utility_less_impulse: Estimate | None
    verdict: str


class Report(TypedDict):
    can_tell: bool
    note: str
    matches: int
    rows: list[Entry]


@dataclass(frozen=True)
class FullReport:
    reply: Report
    effects: ItemEffects | None  # of every row that matches


def catalogue_report(
    service: Service, subject: Subject, search: str, order: Order, n: int, offset: int
) -> FullReport:
    with service.reading() as (snapshot, connection):
        catalogue, returns = snapshot.catalogue, snapshot.models.get(ReturnsModel)
        obstacle = why_not(returns.estimator if returns else None)
        estimator = returns.estimator if returns and not obstacle else None
        listed = ~catalogue.deleted
        contents: Floats = np.zeros((len(catalogue), 0))
        if estimator:
            listed[catalogue.vectors.unplaced] = False
            contents = catalogue.vectors.project(estimator.directions)
        find = _find_items if subject == "items" else _find_categories
        contents, name = find(connection, catalogue, listed, contents, search)

        measured = item_effects(estimator, contents) if estimator else None
        places = np.arange(len(contents))
        if measured:
            column, sign = SORT_KEYS[order]
            places = np.argsort(sign * measured.values[:, column], kind="stable")
        page = places[offset : offset + n]
        rows: list[Any] = [
            _entry(measured, place) | names
            for place, names in zip(page.tolist(), name(page), strict=True)
        ]
    reply = Report(can_tell=not obstacle, note=obstacle or NOTE, matches=len(places), rows=rows)
    return FullReport(reply, measured)


def _find_items(
    connection: Connection, catalogue: Catalogue, listed: Bools, contents: Floats, search: str
) -> Matches:
    keys = search_items(connection, search) if search else np.arange(len(catalogue))
    keys = keys[keys < len(catalogue)]
    keys = keys[listed[keys]]
    keys = keys[np.argsort(catalogue.id_ranks[keys])]

    def name(places: Ints) -> list[dict[str, Any]]:
        titles = titles_of(connection, chosen := keys[places].tolist())
        return [{"item_id": catalogue.ids[key], "title": titles.get(key)} for key in chosen]

    return contents[keys], name


def _find_categories(
    connection: Connection, catalogue: Catalogue, listed: Bools, contents: Floats, search: str
) -> Matches:
    labels, names = catalogue.labels[listed[catalogue.labels[:, 0]]], catalogue.category_names
    contents, sizes = category_contents(labels, contents, len(names))
    found = (code for code in np.flatnonzero(sizes) if search.casefold() in names[code].casefold())
    codes = np.array(sorted(found, key=names.__getitem__), np.int64)

    def name(places: Ints) -> list[dict[str, Any]]:
        return [{"category": names[code], "items": int(sizes[code])} for code in codes[places]]

    return contents[codes], name


def _entry(measured: ItemEffects | None, place: int) -> dict[str, Any]:
    if measured is None:
        return {
            "impulse": None,
            "utility": None,
            "utility_less_impulse": None,
            "verdict": "unclear",
        }
    impulse, utility, lead = map(Estimate.around, measured.values[place], measured.errors[place])
    return {
        "impulse": impulse,
        "utility": utility,
        "utility_less_impulse": lead,
        "verdict": measured.verdict(place),
    }
