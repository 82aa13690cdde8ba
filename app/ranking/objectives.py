"""What a list is ranked by."""

from typing import Literal

import numpy as np

from app.arrays import Floats, Ints, dot
from app.hawkes.histories import CONTENT_SCALE
from app.nextitem.quick import QuickModel
from app.ranking.catalogue import Catalogue

Objective = Literal["utility", "engagement", "utility_rate", "next", "balanced"]

# Keeps utility_rate finite for an item that would bring a user back without end.
MOST_STRENGTH = 0.99


def objective_scores(
    objective: Objective,
    quick: QuickModel,
    catalogue: Catalogue,
    model: np.void,
    history: Ints,
    utility_weight: float,
) -> Floats:
    if objective == "next":
        return quick.log_chances(history, len(catalogue))
    scores = _return_scores(objective, model, catalogue.vectors)
    if objective == "balanced":
        return quick.log_chances(history, len(catalogue)) + utility_weight * scores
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
