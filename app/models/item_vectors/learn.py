"""Places every item in one space: by its supplied vector, or else by its audience and its text."""

import numpy as np
from scipy import sparse

from app.arrays import Bools, Floats, Ints, batches, owners_of, unit
from app.data.visits import Visits
from app.models.item_vectors.factorise import leading_directions
from app.models.returns.histories import CONTENT_SCALE

LEARNED_DIMENSIONS = 32
# An item's audience counts as much as its text at about this many users, and more from there on.
AUDIENCE_PRIOR = 5.0
TEXT_WEIGHT = 0.7
RIDGE = 0.3


def visit_matrix(visits: Visits, n_items: int) -> sparse.csr_array:  # (visits, items) weights
    shape = len(visits.starts), n_items
    return sparse.csr_array((visits.weights, visits.items, visits.item_offsets), shape)


def user_matrix(visits: Visits, n_items: int) -> sparse.csr_array:  # (users, items) summed weights
    parts = visits.weights, visits.items, visits.event_offsets
    matrix = sparse.csr_array(parts, (len(visits), n_items), copy=True)
    matrix.sum_duplicates()
    return matrix


def _visit_shares(visits: Visits, n_items: int) -> sparse.csr_array:
    shares = visit_matrix(visits, n_items)
    shares.data = shares.data / np.repeat(shares.sum(axis=1), np.diff(visits.item_offsets))
    return shares


def visit_contents(visits: Visits, item_vectors: Floats, directions: Floats) -> Floats:
    """(visits, directions): the weighted mean of each visit's item vectors; zero if it is empty."""
    shares = _visit_shares(visits, len(item_vectors))
    if shares.nnz < len(item_vectors):  # project whichever there are fewer of
        return (shares @ item_vectors) @ directions
    return shares @ (item_vectors @ directions)


def content_sums(visits: Visits, item_vectors: Floats) -> Floats:
    """(users, dimensions): the sum of a user's visits' contents, which points to their taste."""
    shares = _visit_shares(visits, len(item_vectors))
    parts = shares.data, visits.items, visits.event_offsets
    return sparse.csr_array(parts, (len(visits), len(item_vectors))) @ item_vectors


def visit_strengths(
    visits: Visits, item_vectors: Floats, levels: Floats, vectors: Floats
) -> Floats:
    """(visits, 2), from each user's levels (users, 2) and vectors (users, 2, dimensions)."""
    shares, users = _visit_shares(visits, len(item_vectors)), owners_of(visits.offsets)
    pulls = np.zeros((len(users), 2))
    for part in batches(np.full(len(users), item_vectors.shape[1]), 2**22):
        pulls[part] = np.einsum("vd,vcd->vc", shares[part] @ item_vectors, vectors[users[part]])
    return levels[users] + CONTENT_SCALE * pulls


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
    """Rotate as close to the previous generation as possible, so that axes keep their meaning."""
    left, _, right = np.linalg.svd(vectors[: len(previous)].T @ previous)
    return vectors @ (left @ right)


def fill_in(supplied: Floats, has_vector: Bools, learned: Floats) -> Floats:
    """Carry learned vectors into the supplied space, by a regression on items that have both."""
    known = learned[has_vector]
    inverse = np.linalg.inv(known.T @ known + RIDGE * np.eye(learned.shape[1]))
    # Where too few supplied vectors pin the map down, a random one keeps neighbours together.
    unpinned = unit(np.random.default_rng(0).normal(size=(learned.shape[1], supplied.shape[1])))
    mapping = inverse @ (known.T @ supplied[has_vector] + RIDGE * 0.3 * unpinned)
    supplied[~has_vector] = unit(learned[~has_vector] @ mapping.astype(np.float32))
    return supplied
