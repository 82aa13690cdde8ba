"""Fits users against a frozen generation."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from app import times
from app.arrays import Floats, Ints
from app.generation import user_model_type
from app.hawkes.histories import Histories
from app.hawkes.paper import fit_paper
from app.sessions.visits import Visits
from app.vectors.learn import visit_contents

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class UserFitter:
    item_vectors: Floats  # (items, dimensions)
    directions: Floats  # (dimensions, fitted dimensions)
    horizon: int
    device: torch.device

    def __call__(self, visits: Visits) -> NDArray[np.void]:
        days = visits.starts / times.DAY
        last_visits = days[visits.offsets[1:] - 1]
        horizon = min(max(self.horizon, visits.newest), times.now()) / times.DAY
        contents = visit_contents(visits, self.item_vectors) @ self.directions
        histories = Histories(visits.offsets, days, contents, np.maximum(last_visits, horizon))
        fitted = fit_paper(histories, self.device)

        models = np.zeros(len(visits), user_model_type(len(self.directions)))
        models["visits"], models["base_rate"] = histories.counts, fitted.base_rates
        models["decays"], models["levels"] = fitted.decays, fitted.levels
        models["vectors"] = fitted.vectors @ self.directions.T
        return models


@dataclass(frozen=True)
class Outcome:
    models: dict[int, bytes]  # by user key
    failures: dict[int, str]


def fit_apart(fit: Callable[[Visits], NDArray[np.void]], visits: Visits) -> Outcome:
    """Fit the users together. If that fails, halve them until the one who causes it is alone."""
    outcome = Outcome({}, {})
    waiting: list[Ints] = [np.arange(len(visits))] if len(visits) else []
    while waiting:
        users = waiting.pop()
        keys = visits.user_keys[users].tolist()
        try:
            models = fit(visits if len(users) == len(visits) else visits.take(users))
        except Exception as error:
            if len(users) > 1:
                waiting += np.array_split(users, 2)
            else:
                logger.exception("fit failed user_key=%d", keys[0])
                outcome.failures[keys[0]] = f"{type(error).__name__}: {error}"
            continue
        finite = np.ones(len(users), bool)
        for name in models.dtype.names or ():
            finite &= np.isfinite(models[name]).reshape(len(users), -1).all(axis=1)
        packed, size = models.tobytes(), models.itemsize
        for position, key in enumerate(keys):
            if finite[position]:
                outcome.models[key] = packed[position * size : (position + 1) * size]
            else:
                outcome.failures[key] = "the fit is not finite"
    return outcome
