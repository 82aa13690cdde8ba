"""What a list is ranked by."""

from typing import Literal

import numpy as np

from app.arrays import Floats, dot
from app.hawkes.histories import CONTENT_SCALE
from app.ranking.catalogue import Catalogue

Objective = Literal["utility", "engagement", "utility_rate", "next", "balanced"]

# Keeps utility_rate finite for an item that would bring a user back without end.
MOST_STRENGTH = 0.99


def needs_next(objective: Objective) -> bool:
    return objective in ("next", "balanced")


def objective_scores(
    objective: Objective,
    catalogue: Catalogue,
    model: np.void,
    log_chances: Floats | None,  # of each item being next, where the objective needs them
    utility_weight: float,
) -> Floats:
    if log_chances is not None and objective == "next":
        return log_chances
    scores = _return_scores(objective, model, catalogue.vectors)
    if log_chances is not None:
        return log_chances + utility_weight * scores
    # Nothing is known of an item with no vector, so it must not pass for a neutral one.
    scores[catalogue.unplaced] = 0 if objective == "utility_rate" else scores.min(initial=0) - 1
    return scores


def _return_scores(objective: Objective, model: np.void, vectors: Floats) -> Floats:
    impulse, utility = model["vectors"]
    if objective in ("utility", "balanced"):
        return dot(vectors, utility)
    if objective == "engagement":
        return dot(vectors, impulse + utility)
    fading, lasting = (
        (level + CONTENT_SCALE * dot(vectors, vector)).clip(min=0)
        for level, vector in zip(model["levels"], (impulse, utility), strict=True)
    )
    return model["base_rate"] * lasting / (1 - (fading + lasting).clip(max=MOST_STRENGTH))
