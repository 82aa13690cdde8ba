"""Finds the items that the same people open."""

import numpy as np
from scipy import sparse

from app.arrays import Floats, Ints, batches, offsets_of, paired
from app.data.log import Log
from app.data.openings import Openings
from app.data.opinions import CLEARLY_LOW, RatingScale, last_words

NEIGHBOURS_KEPT = 50
# The work grows with the square of a user's items, so only the latest count.
MOST_EVENTS, MOST_ITEMS_A_USER = 2_000_000, 300
BLOCK_PAIRS = 4_000_000
USER_POWER = -0.25  # one who opens everything says less about any two items
COSINE_PRIOR = 3.0  # keeps two items with one shared user from looking alike


def liked_matrix(log: Log, n_items: int) -> sparse.csr_array:  # (users, items)
    """1 where a user has opened an item and has not rejected it."""
    log = log.latest(MOST_EVENTS)
    visits = log.visits
    openings, said = Openings.of(visits), last_words(log.opinions)
    users, items = openings.users[openings.is_first], openings.items[openings.is_first]
    scale = RatingScale.of(log.opinions.users, log.opinions.opinions)
    rejected = paired(said.users, said.items)[scale.verdicts(said.opinions) < CLEARLY_LOW]
    is_kept = ~np.isin(paired(visits.user_keys[users], items), rejected)
    is_kept &= np.searchsorted(users, users, "right") - np.arange(len(users)) <= MOST_ITEMS_A_USER
    cells = users[is_kept].astype(np.int32), items[is_kept].astype(np.int32)
    return sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), (len(visits), n_items))


def nearest(liked: sparse.csr_array) -> tuple[Ints, Ints, Floats]:
    """Each item's offset into the other two: its neighbours, and their cosines with it."""
    sizes = np.diff(liked.indptr)
    weighted = sparse.diags_array(sizes.clip(min=1).astype(np.float32) ** USER_POWER) @ liked
    by_item, lengths = liked.T.tocsr(), np.sqrt(weighted.sum(axis=0))
    counts, neighbours, cosines = [np.zeros(0, int)], [np.zeros(0, np.int32)], [np.zeros(0)]
    for items in batches((by_item @ sizes).astype(np.int64), BLOCK_PAIRS):
        shared = (by_item[items] @ weighted).tocoo()
        rows, others = shared.coords
        values = shared.data / (lengths[items[rows]] * lengths[others] + COSINE_PRIOR)
        values[items[rows] == others] = 0
        order = np.argsort(rows - values.astype(np.float64), kind="stable")  # cosines are below 1
        places = (
            np.arange(len(order)) - offsets_of(np.bincount(rows, minlength=len(items)))[rows[order]]
        )
        kept = order[(places < NEIGHBOURS_KEPT) & (values[order] > 0)]
        counts.append(np.bincount(rows[kept], minlength=len(items)))
        neighbours.append(others[kept].astype(np.int32))
        cosines.append(values[kept])
    offsets = offsets_of(np.concatenate(counts))
    return offsets, np.concatenate(neighbours), np.concatenate(cosines).astype(np.float16)
