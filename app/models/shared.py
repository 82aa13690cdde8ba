"""Learns what all users share, and completes a generation from what their fits show."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from app import times
from app.analysis.timeline import daily_traffic
from app.arrays import Floats, Ints
from app.data.catalogue import NEVER
from app.data.visits import Visits
from app.generation import FORECAST_DAYS, Estimator, Generation
from app.models.descriptions import Descriptions, place_items
from app.models.quick.model import QuickModel
from app.models.returns.estimators import UserFitter, learn_estimator, outlook
from app.models.returns.histories import PAPER_LEVEL


@dataclass(frozen=True)
class Shared:
    item_vectors: Floats
    topic_centres: Floats
    estimator: Estimator

    def fitter(self, device: torch.device) -> UserFitter:
        return UserFitter(self.estimator, self.item_vectors, device)


def learn_shared(
    items: Descriptions,
    visits: Visits,
    previous_vectors: Floats | None,
    pooled: bool,
    gap: int,
    device: torch.device,
    typical_users: Visits | None = None,  # where `visits` leans towards some kind of user
) -> Shared:
    vectors = place_items(items, visits, previous_vectors)
    estimator = learn_estimator(typical_users or visits, vectors, pooled, gap, device)
    estimator = replace(estimator, clock=replace(estimator.clock, newest=visits.newest))
    return Shared(vectors, items.topic_centres(vectors), estimator)


@dataclass(frozen=True)
class Tally:
    """What a generation keeps of some users. Those of shards add up to the whole log's."""

    users: int
    samples: list[NDArray[np.void]]  # of their models
    first_event_at: Ints  # (items,)
    traffic: Ints  # (days, 2)

    @staticmethod
    def of(visits: Visits, sample: NDArray[np.void], n_items: int, until: int) -> "Tally":
        first_event_at = np.full(n_items, NEVER)
        np.minimum.at(first_event_at, visits.items, visits.item_times)
        return Tally(len(visits), [sample], first_event_at, daily_traffic(visits, until))

    def __add__(self, other: "Tally") -> "Tally":
        shorter, longer = sorted([self.traffic, other.traffic], key=len)
        return Tally(
            self.users + other.users,
            self.samples + other.samples,
            np.minimum(self.first_event_at, other.first_event_at),
            longer + np.pad(shorter, [(len(longer) - len(shorter), 0), (0, 0)]),
        )


def complete(
    shared: Shared, quick: QuickModel, tally: Tally, until: int, space: int = 0, arms: str = "[]"
) -> Generation:
    sample, estimator = np.concatenate(tally.samples), shared.estimator
    typical, forecast = np.zeros(1, sample.dtype), np.zeros((FORECAST_DAYS, 2))
    typical["base_rate"], typical["levels"] = 1, PAPER_LEVEL
    if len(sample):
        for name in ("visits", "base_rate", "decays", "levels"):
            typical[name] = np.median(sample[name], axis=0)
        typical["vectors"] = sample["vectors"].mean(axis=0)
        days = estimator.clock.rhythm_days(until + np.arange(FORECAST_DAYS + 1) * times.DAY)
        forecast = outlook(sample).by_day(days[1:] - days[0]) * tally.users / len(sample)
    by_item = shared.item_vectors, shared.topic_centres, tally.first_event_at
    return Generation(
        space, *by_item, estimator, quick, typical, until, forecast, tally.traffic, arms
    )
