"""The catalogue report: items and categories, with what is known of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NotRequired

import numpy as np
from sqlalchemy import Connection
from typing_extensions import TypedDict

from app import times
from app.analysis.activity import Activity
from app.analysis.effects import ItemEffects, category_contents, item_effects, why_not
from app.analysis.intervals import Estimate
from app.arrays import Bools, Floats, Ints
from app.data.catalogue import Standing
from app.data.search import matching, plain
from app.models.returns.model import ReturnsModel
from app.serving.service import Service
from app.store.generations import load_artefact
from app.store.items import titles_of
from app.store.snapshot import Snapshot

NOTE = (
    "Scores compare each row with the typical item opened, for the average user. "
    "They are associations, not proven effects."
)

Order = Literal["lasting", "fleeting", "utility", "impulse", "opened"]
SORT_KEYS = {"impulse": (0, -1), "utility": (1, -1), "lasting": (2, -1), "fleeting": (2, 1)}
Subject = Literal["items", "categories"]


class Entry(TypedDict):
    item_id: NotRequired[str]
    title: NotRequired[str | None]
    categories: NotRequired[list[str]]
    standing: NotRequired[Standing]
    category: NotRequired[str]
    items: NotRequired[int]
    opened: int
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
class Rows:
    """Items or categories."""

    subject: Subject
    keys: Ints  # or codes
    sizes: Ints  # the items in each
    opened: Ints  # people, summed over those
    effects: ItemEffects | None  # NaN for a row with no vector

    def in_order(self, order: Order) -> Ints:
        """Their places. Where the log cannot tell, the most opened come first."""
        if order == "opened" or self.effects is None:
            return np.argsort(-self.opened, kind="stable")
        column, sign = SORT_KEYS[order]
        return np.argsort(sign * self.effects.values[:, column], kind="stable")


class Findings:
    """What one snapshot knows of the catalogue."""

    def __init__(self, snapshot: Snapshot, connection: Connection) -> None:
        self._connection, self._catalogue = connection, snapshot.catalogue
        returns = snapshot.models.get(ReturnsModel)
        self.obstacle = why_not(returns.estimator if returns else None)
        self._estimator = returns.estimator if returns and not self.obstacle else None
        self.activity = load_artefact(connection, snapshot.versions.generation, Activity)
        n_items = len(self._catalogue)
        self._people = self.activity.people(n_items) if self.activity else np.zeros(n_items, int)
        self._is_placed: Bools = np.ones(n_items, bool)
        self._is_placed[self._catalogue.vectors.unplaced] = False

    def _contents(self) -> Floats:
        if self._estimator is None:
            return np.zeros((len(self._catalogue), 0))
        return self._catalogue.vectors.project(self._estimator.directions)

    def _effects(self, contents: Floats, is_placed: Bools) -> ItemEffects | None:
        if self._estimator is None:
            return None
        return item_effects(self._estimator, np.where(is_placed[:, None], contents, np.nan))

    def items(self, keys: Ints) -> Rows:
        effects = self._effects(self._contents()[keys], self._is_placed[keys])
        return Rows("items", keys, np.ones_like(keys), self._people[keys], effects)

    def categories(self, search: str = "") -> Rows:
        catalogue, names = self._catalogue, self._catalogue.category_names
        labels = catalogue.labels[~catalogue.deleted[catalogue.labels[:, 0]]]
        sizes = np.bincount(labels[:, 1], minlength=len(names))
        opened = np.bincount(labels[:, 1], self._people[labels[:, 0]], len(names)).astype(int)
        placed_labels = labels[self._is_placed[labels[:, 0]]]
        contents, n_placed = category_contents(placed_labels, self._contents(), len(names))
        found = (code for code in matching(list(map(plain, names)), search) if sizes[code])
        codes = np.array(sorted(found, key=names.__getitem__), np.int64)
        effects = self._effects(contents[codes], n_placed[codes] > 0)
        return Rows("categories", codes, sizes[codes], opened[codes], effects)

    def entries(self, rows: Rows, places: Ints) -> list[Entry]:
        keys = rows.keys[places]
        if rows.subject == "items":
            names = self._item_names(keys)
        else:
            names = [
                {"category": self._catalogue.category_names[code], "items": size}
                for code, size in zip(keys.tolist(), rows.sizes[places].tolist(), strict=True)
            ]
        entries: list[Any] = [
            name | {"opened": int(rows.opened[place])} | _scores(rows.effects, place)
            for name, place in zip(names, places.tolist(), strict=True)
        ]
        return entries

    def _item_names(self, keys: Ints) -> list[dict[str, Any]]:
        catalogue, titles = self._catalogue, titles_of(self._connection, keys.tolist())
        categories = catalogue.categories_of(keys)
        return [
            {
                "item_id": catalogue.ids[key],
                "title": titles.get(key),
                "categories": categories[key],
                "standing": catalogue.standing(key, times.now()),
            }
            for key in keys.tolist()
        ]

    def by_id(self, item_ids: Sequence[str]) -> dict[str, Entry]:
        rows = self.items(self._catalogue.keys_of(item_ids))
        return {entry["item_id"]: entry for entry in self.entries(rows, np.arange(len(rows.keys)))}


def _scores(effects: ItemEffects | None, place: int) -> dict[str, Any]:
    names = "impulse", "utility", "utility_less_impulse"
    if effects is None or np.isnan(effects.values[place]).any():
        return {**dict.fromkeys(names), "verdict": "unclear"}
    estimates = map(Estimate.around, effects.values[place], effects.errors[place])
    return {**dict(zip(names, estimates, strict=True)), "verdict": effects.verdict(place)}


@dataclass(frozen=True)
class FullReport:
    reply: Report
    effects: ItemEffects | None  # of every row that matches
    is_counted: bool  # there has been a generation


def catalogue_report(
    service: Service,
    subject: Subject,
    search: str = "",
    order: Order = "lasting",
    n: int = 50,
    offset: int = 0,
    category: str | None = None,
) -> FullReport:
    with service.reading() as (snapshot, connection):
        catalogue, findings = snapshot.catalogue, Findings(snapshot, connection)
        if subject == "categories":
            rows = findings.categories(search)
        else:
            is_found = ~catalogue.deleted
            if category is not None:
                is_found &= catalogue.in_categories([category])
            keys = catalogue.id_order[is_found[catalogue.id_order]]
            if search.strip():
                keys = keys[np.isin(keys, service.titles.search(snapshot, connection, search))]
            rows = findings.items(keys)
        places = rows.in_order(order)
        if subject == "items" and (exact := catalogue.key_of(search.strip())) is not None:
            places = places[np.argsort(rows.keys[places] != exact, kind="stable")]
        reply = Report(
            can_tell=not findings.obstacle,
            note=findings.obstacle or NOTE,
            matches=len(places),
            rows=findings.entries(rows, places[offset : offset + n]),
        )
    return FullReport(reply, rows.effects, findings.activity is not None)


def item_entries(service: Service, item_ids: Sequence[str]) -> dict[str, Entry]:
    """Of those that are known."""
    with service.reading() as (snapshot, connection):
        return Findings(snapshot, connection).by_id(item_ids)


def item_activity(service: Service, item_id: str) -> dict[str, Any] | None:
    """None until there has been a generation."""
    with service.reading() as (snapshot, connection):
        activity = load_artefact(connection, snapshot.versions.generation, Activity)
    if activity is None or (key := snapshot.catalogue.key_of(item_id)) is None:
        return None
    row = activity.row_of(key)
    counts = [0] * 4 if row is None else activity.counts[row].tolist()
    return {
        **dict(zip(("people", "opens", "last_week", "last_month"), counts, strict=True)),
        "last_opened_at": None if row is None else times.to_text(int(activity.last_opened_at[row])),
        "until": times.to_text(activity.until),
    }
