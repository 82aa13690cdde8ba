"""What a caller asks of a list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

Objective = Literal[
    "utility", "engagement", "utility_rate", "next", "balanced", "trending", "newest"
]
PERSONAL_OBJECTIVES: tuple[Objective, ...] = (
    "utility",
    "engagement",
    "utility_rate",
    "next",
    "balanced",
)
OBJECTIVES = {  # in plain words
    "balanced": "what they would open now",
    "next": "clicks alone: the next item",
    "utility": "lasting pull alone",
    "engagement": "any pull, lasting or not",
    "utility_rate": "lasting pull, favouring frequent visits",
    "trending": "what is trending",
    "newest": "what is newest",
}
NEXT_ITEM_OBJECTIVES = ("next", "balanced")

Layer = Mapping[str, Any]  # the list parameters that a request or a scenario names


@dataclass(frozen=True, kw_only=True)
class Restrictions:
    exclude: Sequence[str] = ()
    category: Sequence[str] = ()
    exclude_category: Sequence[str] = ()
    exclude_type: Sequence[str] = ()
    max_age_days: float | None = None
    filter: Sequence[str] = ()
    max_per: Sequence[str] = ()

    @property
    def caps(self) -> list[tuple[str, int]]:
        parts = (cap.rpartition(":") for cap in self.max_per)
        return [(name.strip(), int(most)) for name, _, most in parts]


_RESTRICTIONS = {field.name for field in fields(Restrictions)}


@dataclass(frozen=True, kw_only=True)
class ListRequest:
    """docs/api.md describes the fields. None leaves the choice to the service."""

    n: int = 10
    offset: int = 0
    objective: Objective | None = None
    temperature: float = 0
    seed: int | None = None
    recent: Sequence[str] = ()
    explain: bool = False
    exclude_seen: bool | None = None
    popularity_discount: float = 0
    record: bool = True
    scenario: str | None = None
    restrictions: Sequence[Restrictions] = ()  # all of them hold
    boosts: Sequence[Mapping[str, Any]] = ()
    candidates: Sequence[str] | None = None  # order these, and no others
    similar_to: str | None = None

    @classmethod
    def of(cls, *layers: Layer) -> Self:
        """A later layer's parameters win, but restrictions add up."""
        chosen: dict[str, Any] = {}
        restrictions = []
        for layer in layers:
            chosen |= {name: value for name, value in layer.items() if name not in _RESTRICTIONS}
            if named := _RESTRICTIONS & layer.keys():
                restrictions.append(Restrictions(**{name: layer[name] for name in named}))
        if any(layer.get("exclude_seen") for layer in layers):
            chosen["exclude_seen"] = True
        return cls(**chosen, restrictions=restrictions)

    @property
    def excluded_types(self) -> list[str]:
        return [name for rules in self.restrictions for name in rules.exclude_type]
