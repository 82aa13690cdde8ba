"""What each chart shows."""

import numpy as np

from app import times
from app.analysis.effects import ItemEffects
from app.analysis.figures import Figures
from app.analysis.intervals import Estimate
from app.analysis.timeline import Timeline
from app.web.dashboard.charts import Chart, Series, chart

MOST_POINTS = 1_500


def traffic(figures: Figures, days: range, with_forecast: bool) -> Chart:
    past, future = figures.traffic[days], figures.forecast[: None if with_forecast else 0]
    moments = figures.until + times.DAY * (np.array(days) + 1 - len(figures.traffic))
    ahead = figures.until + times.DAY * (1 + np.arange(len(future)))
    series = [
        Series("visits", "line", "base", moments, past[:, 0]),
        Series("active users", "line", "lasting", moments, past[:, 1]),
        Series("", "dashed", "base", ahead, future[:, 0]),
        Series("forecast", "dashed", "lasting", ahead, future[:, 1]),
    ]
    return chart("Visits and active users a day", series, up="a day")


def return_rate(line: Timeline) -> Chart:
    base, impulse, utility = line.rates
    series = [
        Series("fleeting pull", "area", "fleeting", line.moments, base + utility + impulse),
        Series("lasting pull", "area", "lasting", line.moments, base + utility),
        Series("habit", "area", "base", line.moments, base),
        Series("a visit", "dots", "ink", line.visits, np.zeros(len(line.visits))),
    ]
    # An impulse can be a hundred times the rest, and would flatten it.
    top = 6 * float((base + utility).max())
    return chart("What draws this user back", series, up="expected visits a day", top=top)


def impulse_against_utility(effects: ItemEffects) -> Chart | None:
    rows = np.flatnonzero(~np.isnan(effects.values[:, 0]))
    if len(rows) < 2:
        return None
    rows = rows[:: 1 + len(rows) // MOST_POINTS]
    verdicts = np.array([effects.verdict(row) for row in rows.tolist()], object)
    series = [
        Series("unclear", "dots", "base", *effects.values[rows[verdicts == "unclear"], :2].T),
        Series("lasting", "dots", "lasting", *effects.values[rows[verdicts == "lasting"], :2].T),
        Series("fleeting", "dots", "fleeting", *effects.values[rows[verdicts == "fleeting"], :2].T),
    ]
    return chart("Lasting against fleeting pull", series, across="fleeting pull", up="lasting pull")


def rescaling(quantiles: list[float]) -> Chart:
    series = [
        Series("a perfect model", "dashed", "base", [0, 1], [0, 1]),
        Series("held-out waits", "line", "lasting", quantiles, np.linspace(0, 1, len(quantiles))),
    ]
    return chart("Waits between visits", series, across="share expected", up="share observed")


def forecast_against_actual(pairs: list[tuple[float, Estimate]]) -> Chart:
    forecast, ends = [pair[0] for pair in pairs], [0, max(pair[0] for pair in pairs)]
    spans = np.ravel([(max(actual.low, 0), actual.high) for _, actual in pairs])
    series = [
        Series("a perfect forecast", "dashed", "base", ends, ends),
        Series("", "spans", "lasting", np.repeat(forecast, 2), spans),
        Series("groups of users", "dots", "lasting", forecast, [pair[1].value for pair in pairs]),
    ]
    return chart("A week's visits", series, across="forecast visits", up="actual visits")
