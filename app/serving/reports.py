"""The catalogue report and the comparison of arms."""

from dataclasses import dataclass
from typing import Literal, NotRequired

import numpy as np
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from app import times
from app.arrays import Floats, Ints
from app.insight.experiments import Arm, compare_arms
from app.insight.intervals import Estimate
from app.insight.items import Pulls, category_contents, pulls, why_not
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
Subject = Literal["items", "categories"]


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
        catalogue = snapshot.catalogue
        estimator = snapshot.estimator
        names, obstacle = list(catalogue.category_codes), why_not(estimator)
        listed = ~catalogue.deleted
        if obstacle is None:
            listed[catalogue.unplaced] = False
        contents: Floats = (
            catalogue.vectors @ estimator.directions if estimator else np.zeros((len(catalogue), 0))
        )
        rows: Ints
        if subject == "items":
            rows = search_items(connection, search) if search else np.arange(len(catalogue))
            rows = rows[rows < len(catalogue)]
            rows = rows[listed[rows]]
            rows = rows[np.argsort(catalogue.id_ranks[rows])]
        else:
            labels = catalogue.labels[listed[catalogue.labels[:, 0]]]
            contents, sizes = category_contents(labels, contents, len(names))
            found = (
                code
                for code, name in enumerate(names)
                if sizes[code] and search.casefold() in name.casefold()
            )
            rows = np.array(sorted(found, key=names.__getitem__), np.int64)

        measured, page = None, np.arange(len(rows))[offset : offset + n]
        if estimator and obstacle is None:
            measured = pulls(estimator, contents[rows])
            column, sign = {
                "impulse": (0, -1),
                "utility": (1, -1),
                "lasting": (2, -1),
                "fleeting": (2, 1),
            }[order]
            page = np.argsort(sign * measured.values[:, column], kind="stable")[offset : offset + n]
        titles = titles_of(connection, rows[page].tolist()) if subject == "items" else {}

    entries = []
    for place, row in zip(page.tolist(), rows[page].tolist(), strict=True):
        entry = _entry(measured, place)
        if subject == "items":
            entry["item_id"], entry["title"] = catalogue.ids[row], titles.get(row)
        else:
            entry["category"], entry["items"] = names[row], int(sizes[row])
        entries.append(entry)
    note = obstacle or NOTE
    return FullReport(
        {"can_tell": obstacle is None, "note": note, "matches": len(rows), "rows": entries},
        measured,
    )


def _entry(measured: Pulls | None, place: int) -> Entry:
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
