"""Tables that read the same in a terminal and on a page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from app.analysis.intervals import Estimate
from app.recommend.arms import MEASURES


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def show(value: Estimate | float | None, spec: str = ",") -> str:
    return "too little data" if value is None else format(value, spec)


def arms_table(arms: Sequence[Mapping[str, Any]]) -> Table:
    """Of arms as the API gives them."""
    specs = dict(zip(MEASURES, (".1%", ".3f", ".1%", ".1%"), strict=True))

    def cells(intervals: Mapping[str, Any], sign: str) -> list[str]:
        return [show(intervals[m] and Estimate(**intervals[m]), sign + specs[m]) for m in MEASURES]

    rows = [[arm["name"], show(arm["users"]), *cells(arm["measures"], "")] for arm in arms]
    for arm in (arm for arm in arms if arm["against"]):
        rows.append([f"{arm['name']} minus {arm['against']}", "", *cells(arm["differences"], "+")])
    measures = ["days active", "visits a user a day", "back within 7 days", "back within 28 days"]
    return Table(["arm", "users", *measures], rows)
