"""What a caller asks of a list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Objective = Literal["utility", "engagement", "utility_rate", "next", "balanced"]
NEXT_ITEM_OBJECTIVES = ("next", "balanced")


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
    exclude: Sequence[str] = ()
    category: Sequence[str] = ()
    exclude_category: Sequence[str] = ()
    max_age_days: float | None = None
    candidates: Sequence[str] | None = None  # order these, and no others
