"""The plain rivals of the default list, written apart from the service's own."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from app import times
from app.arrays import Floats, Ints, owners_of
from app.data.visits import Visits

HALF_LIVES_IN_DAYS, EASE_PENALTIES = (1, 7, 30), (300, 3_000)
EASE_POPULAR, EASE_TRENDING, LIST_LENGTH = 2_500, 1_000, 10


def plain_lists(visits: Visits, user_keys: Ints, n_items: int) -> dict[str, list[set[int]]]:
    """Each user's ten unseen items, by each rival."""
    cells = owners_of(visits.event_offsets), visits.items
    opened = sparse.csr_array((np.ones(len(visits.items)), cells), (len(visits), n_items)).sign()
    histories = opened[np.searchsorted(visits.user_keys, user_keys)]
    seen = np.split(histories.indices, histories.indptr[1:-1])

    def best_unseen(scores: Floats, left_out: Ints) -> set[int]:
        scores = scores.copy()
        scores[left_out] = -np.inf
        return set(np.argpartition(-scores, min(LIST_LENGTH, n_items - 1))[:LIST_LENGTH].tolist())

    counts = {"popular": opened.sum(axis=0)}
    for days in HALF_LIVES_IN_DAYS:
        fading = np.exp2((visits.item_times - visits.newest) / (days * times.DAY))
        counts[f"trending, {days} d"] = np.bincount(visits.items, fading, n_items)
    lists = {name: [best_unseen(scores, one) for one in seen] for name, scores in counts.items()}

    popular, trending = np.argsort(-counts["popular"]), np.argsort(-counts["trending, 7 d"])
    chosen = np.union1d(popular[:EASE_POPULAR], trending[:EASE_TRENDING])
    gram = (opened[:, chosen].T @ opened[:, chosen]).toarray()

    def ease(penalty: float) -> Iterator[Floats]:
        inverse = np.linalg.inv(gram + penalty * np.eye(len(chosen)))
        for row in histories[:, chosen] @ (np.eye(len(chosen)) - inverse / np.diag(inverse)):
            scores = np.full(n_items, -1e9)
            scores[chosen] = row
            yield scores

    for penalty in EASE_PENALTIES:
        lists[f"EASE, {penalty}"] = list(map(best_unseen, ease(penalty), seen))
    return lists
