"""Plots as data URLs, so that a page needs nothing else. No caller's text is drawn in one."""

import base64
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from app import times
from app.analysis.effects import ItemEffects
from app.analysis.figures import Figures
from app.analysis.intervals import Estimate
from app.analysis.timeline import Timeline
from app.arrays import Floats, Ints

BASE, IMPULSE, UTILITY = "#a9b1bc", "#e07b39", "#2a6fb0"
MOST_POINTS = 1_500
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_DRAWING = threading.Lock()  # matplotlib's settings are global


@dataclass
class _Plot:
    axes: Axes
    url: str = ""


@contextmanager
def _plot(across: str, up: str, left: float = 0.14) -> Iterator[_Plot]:
    with _DRAWING, rc_context(_STYLE):  # type: ignore[arg-type]
        figure, file = Figure(figsize=(6, 3.3)), io.BytesIO()
        plot = _Plot(figure.add_axes((left, 0.17, 0.97 - left, 0.71), xlabel=across, ylabel=up))
        yield plot
        if plot.axes.get_legend_handles_labels()[0]:
            plot.axes.legend(
                loc="lower left",
                bbox_to_anchor=(-0.02, 1),
                ncols=4,
                columnspacing=1,
                handlelength=1.2,
            )
        figure.savefig(
            file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    plot.url = f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def _dates(axes: Axes, instants: Ints) -> Floats:
    locator = AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    return instants / times.DAY


def traffic(figures: Figures) -> str:
    past, future = figures.traffic, figures.forecast
    with _plot("", "a day") as plot:
        days = _dates(plot.axes, figures.until + times.DAY * np.arange(-len(past), len(future)))
        for column, (label, colour) in enumerate((("visits", BASE), ("active users", UTILITY))):
            plot.axes.plot(
                days[: len(past)],
                past[:, column],
                ".-" if len(past) < 15 else "-",
                color=colour,
                label=label,
            )
            plot.axes.plot(
                days[len(past) :],
                future[:, column],
                ":",
                color=colour,
                lw=2,
                label="forecast" * column,
            )
        plot.axes.set_ylim(bottom=0)
    return plot.url


def return_rate(line: Timeline) -> str:
    with _plot("", "visits a day") as plot:
        base, impulse, utility = line.rates
        parts = {"base": (base, BASE), "utility": (utility, UTILITY), "impulse": (impulse, IMPULSE)}
        rates, colours = zip(*parts.values(), strict=True)
        plot.axes.stackplot(
            _dates(plot.axes, line.moments), *rates, colors=colours, labels=list(parts)
        )
        plot.axes.plot(
            line.visits / times.DAY,
            np.zeros(len(line.visits)),
            "k|",
            ms=12,
            label="visit",
            clip_on=False,
        )
        # An impulse can be a hundred times the rest, and would flatten it.
        plot.axes.set_ylim(0, 1.05 * min(line.rates.sum(axis=0).max(), 6 * (base + utility).max()))
    return plot.url


def impulse_against_utility(effects: ItemEffects) -> str:
    rows = np.arange(len(effects.values))[:: 1 + len(effects.values) // MOST_POINTS]
    verdicts = np.array([effects.verdict(row) for row in rows.tolist()], object)
    with _plot("impulse: back soon", "utility: back for good") as plot:
        for verdict, colour in (("lasting", UTILITY), ("unclear", BASE), ("fleeting", IMPULSE)):
            plot.axes.plot(
                *effects.values[rows[verdicts == verdict], :2].T,
                "o",
                color=colour,
                ms=4,
                alpha=0.6,
                mew=0,
                label=verdict,
            )
        plot.axes.axhline(0, color=BASE, lw=0.6)
        plot.axes.axvline(0, color=BASE, lw=0.6)
    return plot.url


def rescaling(quantiles: list[float]) -> str:
    with _plot("share of waits expected", "share observed") as plot:
        plot.axes.plot([0, 1], [0, 1], ":", color=BASE, label="a perfect model")
        plot.axes.plot(
            quantiles, np.linspace(0, 1, len(quantiles)), color=UTILITY, label="held-out waits"
        )
    return plot.url


def forecast_against_actual(pairs: list[tuple[float, Estimate]]) -> str:
    with _plot("forecast visits in the week, by group of users", "actual") as plot:
        forecast, actual = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        plot.axes.axline((0, 0), slope=1, ls=":", color=BASE)
        plot.axes.errorbar(
            forecast, [a.value for a in actual], _spans(actual), fmt="o", color=UTILITY
        )
    return plot.url


def hit_rates(rates: dict[str, Estimate]) -> str:
    with _plot("share of users with a hit", "", left=0.24) as plot:
        plot.axes.barh(
            list(rates),
            [rate.value for rate in rates.values()],
            xerr=_spans(list(rates.values())),
            color=UTILITY,
        )
        plot.axes.invert_yaxis()
    return plot.url


def _spans(estimates: list[Estimate]) -> Floats:
    return np.abs(
        [[one.value - one.low for one in estimates], [one.high - one.value for one in estimates]]
    )
