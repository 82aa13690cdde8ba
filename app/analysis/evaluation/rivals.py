"""Plain ways to guess the next item, which a model must beat. Each falls back on trending."""

import numpy as np
from scipy import sparse

from app.analysis.evaluation.lists import trending
from app.analysis.evaluation.sequence import EventScorer
from app.arrays import Floats, Ints
from app.data.openings import Openings
from app.data.visits import Visits
from app.models.item_vectors.learn import user_matrix
from app.models.transformer.context import ALONE, CIRCLE_EVENTS, Sequences

NEIGHBOURS, RECENT = 100, 200


def plain_rivals(
    openings: Openings, sequences: Sequences, earlier: Visits, n_items: int
) -> dict[str, EventScorer]:
    counts = trending(earlier, n_items)
    fallback = 1e-9 * counts / max(counts.max(initial=0), 1e-30)
    opened = user_matrix(earlier, n_items).sign()
    opened = sparse.diags_array(1 / np.sqrt(opened.sum(axis=1).clip(min=1))) @ opened
    openers = opened.T.tocsr()

    def faded(items: Ints, kept: float) -> Floats:
        return np.bincount(items, kept ** np.arange(len(items))[::-1], n_items).astype(np.float64)

    def repeat_last(event: int) -> Floats:
        scores, history = fallback.copy(), openings.items_before(event)[-RECENT:]
        scores[history] = 1 + np.arange(len(history))
        return scores

    def recent_in_group(event: int) -> Floats:
        if sequences.circles[event] == ALONE:
            return fallback + faded(openings.items_before(event)[-CIRCLE_EVENTS:], 0.97)
        seen = sequences.context(sequences.just_before(np.array([event]))).tokens
        return fallback + faded(seen.items[np.argsort(seen.times, kind="stable")], 0.97)

    def nearest_users(event: int) -> Floats:
        history = openings.items_before(event)[-RECENT:]
        likeness = 0.9 ** np.arange(len(history))[::-1] @ openers[history]
        nearest = np.argsort(-likeness)[:NEIGHBOURS]
        return fallback + likeness[nearest] @ opened[nearest]

    def unseen(scorer: EventScorer) -> EventScorer:
        def scores(event: int) -> Floats:
            values = scorer(event).copy()
            values[openings.items_before(event)] = -1
            return values

        return scores

    return {
        "k-nearest users": nearest_users,
        "k-nearest users, unseen": unseen(nearest_users),
        "repeat-last": repeat_last,
        "recent-in-group": recent_in_group,
        "trending": lambda _: fallback,
        "trending, unseen": unseen(lambda _: fallback),
    }
