"""The paper's estimator: each user alone, levels fixed at 1/4, vectors in the unit ball."""

import numpy as np
import torch

from app.arrays import Floats
from app.models.returns.histories import PAPER_LEVEL, Histories, ReturnModels
from app.models.returns.likelihood import from_rows, to_rows
from app.models.returns.solver import TOLERANCE_NATS, Problem, maximise

# Rates are bounded in multiples of the user's own pace, so no time scale is built in. The two
# decays have different bounds, so that they never end up equal.
BASE_RATE_RANGE = (1e-3, 10.0)
DECAY_RANGES = ((0.02, 0.01), (1e4, 5e3))


def paper_problem(histories: Histories) -> Problem:
    n_users, n_dimensions = len(histories), histories.contents.shape[1]
    spans = histories.spans
    pace = np.where(spans > 0, histories.counts / np.maximum(spans, 1e-12), 1.0)  # visits a day
    typical_wait = _typical_waits(histories, 1 / pace)

    def rows(base_rates: Floats, decays: Floats, coordinate: float) -> Floats:
        levels = np.full((n_users, 2), PAPER_LEVEL)
        vectors = np.full((n_users, 2, n_dimensions), coordinate)
        return to_rows(ReturnModels(base_rates, decays, levels, vectors))

    lower, upper = (
        rows(pace * base_rate, np.outer(pace, decays), limit)
        for base_rate, decays, limit in zip(BASE_RATE_RANGE, DECAY_RANGES, (-2, 2), strict=True)
    )
    start = rows(pace / 2, np.outer(1 / typical_wait, [2.5, 0.6]), 0)
    return Problem(start, lower, upper, vectors_within_unit_ball=True)


def _typical_waits(histories: Histories, default: Floats) -> Floats:
    """The geometric mean of each user's waits, which bursts pull down and long absences don't."""
    starts = histories.offsets[:-1]
    waits = np.diff(histories.times, prepend=0)
    waits[starts] = default
    counted = waits > 0
    log_totals = np.add.reduceat(np.log(np.where(counted, waits, 1)), starts)
    return np.exp(log_totals / np.add.reduceat(counted, starts, dtype=np.int64))


def fit_paper(
    histories: Histories, device: torch.device, tolerance: float = TOLERANCE_NATS
) -> ReturnModels:
    fitted = from_rows(maximise(histories, paper_problem(histories), device, tolerance))
    # With equal levels the components are interchangeable: impulse is whichever fades faster.
    order = np.argsort(-fitted.decays, axis=1)
    return ReturnModels(
        fitted.base_rates,
        np.take_along_axis(fitted.decays, order, axis=1),
        fitted.levels,
        np.take_along_axis(fitted.vectors, order[:, :, None], axis=1),
    )
