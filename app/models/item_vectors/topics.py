"""Topics for items that have no category: clusters of their vectors."""

import numpy as np

from app.arrays import Floats, unit

TOPIC_COUNTS = (*range(2, 13), 16, 20)
SAMPLE, ROUNDS = 1_500, 8


def topic_centres(vectors: Floats) -> Floats:  # (topics, dimensions) unit length
    """Spherical k-means, with the number of topics that sets items furthest from a second topic."""
    sample = vectors[:: 1 + len(vectors) // SAMPLE]
    sample = sample[sample.any(axis=1)]
    choices = [_cluster(sample, count) for count in TOPIC_COUNTS if 2 * count <= len(sample)]
    return max(choices, key=lambda centres: _silhouette(sample, centres), default=unit(sample))


def _cluster(vectors: Floats, count: int) -> Floats:
    centres = vectors[:1]
    while len(centres) < count:  # each start is as far as can be from the earlier ones
        centres = np.vstack([centres, vectors[(vectors @ centres.T).max(axis=1).argmin()]])
    for _ in range(ROUNDS):
        members = np.eye(count, dtype=vectors.dtype)[(vectors @ centres.T).argmax(axis=1)]
        centres = unit(members.T @ vectors + 1e-6 * centres)
    return centres


def _silhouette(vectors: Floats, centres: Floats) -> float:
    nearest, second = np.sqrt(np.sort(1 - vectors @ centres.T)[:, :2].clip(min=1e-6)).T
    return float((1 - nearest / second).mean())
