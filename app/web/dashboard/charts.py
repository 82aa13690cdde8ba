"""Lays out a chart in percentages, so that it fits any screen while its text keeps its size."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from app import times
from app.arrays import Floats

Kind = Literal["line", "dashed", "area", "dots", "spans"]
Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Series:
    label: str
    kind: Kind  # spans join the points in pairs
    colour: Literal["base", "lasting", "fleeting", "ink"]
    x: ArrayLike
    y: ArrayLike


@dataclass(frozen=True)
class Chart:
    about: str
    across: str
    up: str
    x_ticks: Ticks
    y_ticks: Ticks
    paths: list[tuple[Series, str]]


def chart(
    about: str,
    series: Sequence[Series],
    *,
    up: str,
    across: str | None = None,
    top: float = np.inf,
) -> Chart:
    """With nothing `across`, x holds instants."""
    xs, ys = (
        np.concatenate([np.asarray(getattr(s, axis), float) for s in series]) for axis in "xy"
    )
    (left, right), (low, high) = _span(xs), _span(np.append(ys.clip(max=top), 0))
    x_ticks = _numbers(left, right) if across else _dates(left, right)
    paths = [
        (one, _path(one.kind, _percent(one.x, left, right), 100 - _percent(one.y, low, high)))
        for one in series
        if np.size(one.x)
    ]
    return Chart(
        about=about,
        across=across or "",
        up=up,
        x_ticks=[(float(_percent(at, left, right)), text) for at, text in x_ticks],
        y_ticks=[(100 - float(_percent(at, low, high)), text) for at, text in _numbers(low, high)],
        paths=paths,
    )


def _span(values: Floats) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    return low, high if high > low else low + 1


def _percent(values: ArrayLike, low: float, high: float) -> Floats:
    return (100 * (np.asarray(values, float) - low) / (high - low)).clip(0, 100).round(2)


def _numbers(low: float, high: float) -> Ticks:
    rough = (high - low) / 5
    step = next(s for s in 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10]) if s >= rough)
    marks = step * np.arange(np.ceil(low / step), np.floor(high / step + 1e-9) + 1)
    return [
        (at, f"{at / 1e3:z,g}k" if step >= 1e3 and at else f"{at:z,g}") for at in marks.tolist()
    ]


def _dates(low: float, high: float) -> Ticks:
    days = (high - low) / times.DAY
    form = "%b %Y" if days > 200 else "%d %b" if days > 3 else "%H:%M"
    return [
        (at, datetime.fromtimestamp(at / times.SECOND, UTC).strftime(form))
        for at in np.interp([0.1, 0.5, 0.9], [0, 1], [low, high]).tolist()
    ]


def _path(kind: Kind, x: Floats, y: Floats) -> str:
    points = [f"{across:g},{down:g}" for across, down in zip(x.tolist(), y.tolist(), strict=True)]
    if kind == "dots" or len(points) == 1:
        return "".join(f"M{point}h0" for point in points)
    if kind == "spans":
        return "".join(f"M{a}L{b}" for a, b in zip(points[::2], points[1::2], strict=True))
    return f"M{' '.join(points)}" + (f"V100H{x[0]:g}Z" if kind == "area" else "")
