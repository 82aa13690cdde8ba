"""The catalogue report and the comparison of arms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NotRequired

import numpy as np
from pydantic import TypeAdapter
from sqlalchemy import Connection
from typing_extensions import TypedDict

from app import times
from app.analysis.experiments import Arm, compare_arms
from app.analysis.intervals import Estimate
from app.analysis.items import Pulls, category_contents, pulls, why_not
from app.arrays import Bools, Floats, Ints
from app.data.catalogue import Catalogue
from app.serving.memory import Memory
from app.store.assignments import assigned_size, read_assignments
from app.store.items import search_items, titles_of
from app.store.log import read_visits
from app.store.status import totals

LIVE_COMPARISON_ROWS = 100_000
NOTE = (
    "Scores compare each row with the typical item opened, for the average user. "
    "They are associations, not proven effects."
)
ARMS = TypeAdapter(list[Arm])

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


class Comparison(TypedDict):
    until: str | None
    arms: list[Arm]


@dataclass(frozen=True)
class FullReport:
    reply: Report
    pulls: Pulls | None  # of every row that matches


def catalogue_report(
    memory: Memory, subject: Subject, search: str, order: Order, n: int, offset: int
) -> FullReport:
    with memory.reading() as (snapshot, connection):
        catalogue, obstacle = snapshot.catalogue, why_not(snapshot.estimator)
        estimator = None if obstacle else snapshot.estimator
        listed = ~catalogue.deleted
        contents: Floats = np.zeros((len(catalogue), 0))
        if estimator:
            listed[catalogue.unplaced] = False
            contents = catalogue.vectors @ estimator.directions
        find = _find_items if subject == "items" else _find_categories
        contents, name = find(connection, catalogue, listed, contents, search)

        measured = pulls(estimator, contents) if estimator else None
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
    labels, names = catalogue.labels[listed[catalogue.labels[:, 0]]], list(catalogue.category_codes)
    contents, sizes = category_contents(labels, contents, len(names))
    found = (code for code in np.flatnonzero(sizes) if search.casefold() in names[code].casefold())
    codes = np.array(sorted(found, key=names.__getitem__), np.int64)

    def name(places: Ints) -> list[dict[str, Any]]:
        return [{"category": names[code], "items": int(sizes[code])} for code in codes[places]]

    return contents[codes], name


def _entry(measured: Pulls | None, place: int) -> dict[str, Any]:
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


def comparison(memory: Memory) -> Comparison:
    """Worked out now if that is quick, and otherwise as of the last generation."""
    with memory.reading() as (snapshot, connection):
        size, generation = assigned_size(connection), snapshot.generation
        if size == 0 or (size > LIVE_COMPARISON_ROWS and generation is None):
            return {"until": None, "arms": []}
        if size > LIVE_COMPARISON_ROWS and generation is not None:
            return {
                "until": times.to_text(generation.forecast_from),
                "arms": ARMS.validate_json(generation.arms),
            }
        assigned = read_assignments(connection)
        until = min(totals(connection).last_event_at or 0, times.now())
        visits = read_visits(connection, assigned.user_keys, memory.rules)
    return {
        "until": times.to_text(until),
        "arms": compare_arms(assigned, visits, until, memory.rules.gap),
    }
