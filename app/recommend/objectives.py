"""What a list is ranked by."""

from typing import Literal

import numpy as np

from app.arrays import Floats, dot
from app.data.catalogue import Catalogue
from app.models.returns.histories import CONTENT_SCALE

Objective = Literal["utility", "engagement", "utility_rate", "next", "balanced"]

# Keeps utility_rate finite for an item that would bring a user back without end.
MOST_STRENGTH = 0.99


def needs_next(objective: Objective) -> bool:
    return objective in ("next", "balanced")


def direction_of(objective: Objective, model: np.void) -> Floats | None:
    """The vector whose product with an item is its score, for the objectives that have one."""
    if objective == "utility":
        return model["vectors"][1]
    return model["vectors"].sum(axis=0) if objective == "engagement" else None


def objective_scores(
    objective: Objective,
    catalogue: Catalogue,
    model: np.void,
    log_chances: Floats | None,  # of each item being next, where the objective needs them
    utility_weight: float,
) -> Floats:
    if log_chances is not None and objective == "next":
        return log_chances
    direction = direction_of(objective, model)
    scores = (
        _return_scores(objective, model, catalogue.vectors)
        if direction is None
        else catalogue.products(direction)
    )
    if log_chances is not None:
        return log_chances + utility_weight * scores
    if len(catalogue.unplaced):  # nothing is known of them, so they must not pass for neutral
        scores[catalogue.unplaced] = 0 if objective == "utility_rate" else scores.min(initial=0) - 1
    return scores


def _return_scores(objective: Objective, model: np.void, vectors: Floats) -> Floats:
    impulse, utility = model["vectors"]
    if objective == "balanced":
        return dot(vectors, utility)
    fading, lasting = (
        (level + CONTENT_SCALE * dot(vectors, vector)).clip(min=0)
        for level, vector in zip(model["levels"], (impulse, utility), strict=True)
    )
    return model["base_rate"] * lasting / (1 - (fading + lasting).clip(max=MOST_STRENGTH))
