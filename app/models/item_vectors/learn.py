"""Learns vectors from who opened each item, in which visits, and from its text."""

import numpy as np
from scipy import sparse

from app.arrays import Floats, Ints, unit
from app.data.visits import Visits
from app.models.factorise import leading_directions

LEARNED_DIMENSIONS = 32
# An item's audience counts as much as its text at about this many users, and more from there on.
AUDIENCE_PRIOR = 5.0
TEXT_WEIGHT = 0.7
RIDGE, UNPINNED_LENGTH = 0.3, 0.3


def visit_matrix(visits: Visits, n_items: int) -> sparse.csr_array:  # (visits, items) weights
    shape = len(visits.starts), n_items
    return sparse.csr_array((visits.weights, visits.items, visits.item_offsets), shape)


def user_matrix(visits: Visits, n_items: int) -> sparse.csr_array:  # (users, items) summed weights
    parts = visits.weights, visits.items, visits.event_offsets
    matrix = sparse.csr_array(parts, (len(visits), n_items), copy=True)
    matrix.sum_duplicates()
    return matrix


def learn_vectors(visits: Visits, text: sparse.csr_array, id_ranks: Ints) -> Floats:
    """(items, LEARNED_DIMENSIONS). Items are close if they share users, visits or terms."""
    n_items = text.shape[0]
    by_visit = visit_matrix(visits, n_items)[np.diff(visits.item_offsets) > 1]
    by_visit.sum_duplicates()
    audience = sparse.vstack([user_matrix(visits, n_items), by_visit], format="csr")
    if audience.nnz:
        audience.data = np.log1p(audience.data / np.median(visits.weights)) / np.log(2)
    # Heavy users and hits are scaled down, so that a vector says what an item is about and not
    # how popular it is. The priors keep one user's two items from looking like a topic.
    audience = sparse.diags_array((audience.power(2).sum(axis=1) + 2) ** -0.5) @ audience
    reach = audience.power(2).sum(axis=0)
    typical_share = reach.sum() / max(audience.nnz, 1)
    audience = audience @ sparse.diags_array(
        (reach + AUDIENCE_PRIOR * typical_share + 1e-9) ** -0.5
    )

    matrix = sparse.vstack([audience, TEXT_WEIGHT * text.T], format="csr", dtype=np.float32)
    vectors = np.zeros((n_items, LEARNED_DIMENSIONS), np.float32)
    if matrix.nnz:
        directions, energies = leading_directions(matrix, LEARNED_DIMENSIONS + 1, id_ranks)
        # The first direction left out shows what noise alone gives.
        noise = 0.9 * energies[LEARNED_DIMENSIONS:].sum()
        scaled = (directions * np.sqrt(energies - noise))[:, :LEARNED_DIMENSIONS]
        vectors[:, : scaled.shape[1]] = scaled
        vectors[matrix.power(2).sum(axis=0) == 0] = 0
    return unit(vectors)


def align(vectors: Floats, previous: Floats) -> Floats:
    """The rotation that brings them closest to the last generation's (orthogonal Procrustes)."""
    left, _, right = np.linalg.svd(vectors.T @ previous)
    return left @ right


def regression_basis(learned: Floats, supplied: Floats) -> Floats:  # (rank, dimensions)
    """Carries learned vectors into the supplied space: a ridge regression on items with both."""
    inverse = np.linalg.inv(learned.T @ learned + RIDGE * np.eye(learned.shape[1]))
    # Where too few supplied vectors pin the map down, a random one keeps neighbours together.
    unpinned = unit(np.random.default_rng(0).normal(size=(learned.shape[1], supplied.shape[1])))
    return (inverse @ (learned.T @ supplied + RIDGE * UNPINNED_LENGTH * unpinned)).astype("f")
