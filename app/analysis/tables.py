"""Tables that read the same in a terminal and on a page."""

from dataclasses import dataclass

from app.analysis.experiments import MEASURES, Arm
from app.analysis.intervals import Estimate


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


def arms_table(arms: list[Arm]) -> Table:
    specs = dict(zip(MEASURES, (".3f", ".1%", ".1%"), strict=True))
    rows = [
        [arm.name, show(arm.users), *(show(arm.measures[m], specs[m]) for m in MEASURES)]
        for arm in arms
    ]
    for arm in (arm for arm in arms if arm.against):
        gaps = [show(arm.differences[m], f"+{specs[m]}") for m in MEASURES]
        rows.append([f"{arm.name} less {arm.against}", "", *gaps])
    return Table(
        ["arm", "users", "visits a user a day", "back within 7 days", "back within 28 days"], rows
    )
