"""What a list is ranked by."""

from typing import Literal

import numpy as np

from app.arrays import Floats
from app.hawkes.histories import CONTENT_SCALE

Objective = Literal["utility", "engagement", "utility_rate"]

# Keeps utility_rate finite for an item that would bring a user back without end.
MOST_STRENGTH = 0.99


def dot(vectors: Floats, direction: Floats) -> Floats:
    """Unlike BLAS, einsum rounds every row alike, so equal vectors tie exactly."""
    return np.einsum("id,d->i", vectors, direction)


def return_scores(objective: Objective, model: np.void, vectors: Floats) -> Floats:
    impulse, utility = model["vectors"]
    if objective == "utility":
        return dot(vectors, utility)
    if objective == "engagement":
        return dot(vectors, impulse + utility)
    fading, lasting = (
        (level + CONTENT_SCALE * dot(vectors, vector)).clip(min=0)
        for level, vector in zip(model["levels"], (impulse, utility), strict=True)
    )
    return model["base_rate"] * lasting / (1 - (fading + lasting).clip(max=MOST_STRENGTH))
