"""Plain ways to guess the next item, which a model must beat. Each falls back on trending."""

import numpy as np
from scipy import sparse

from app.analysis.evaluation.lists import baselines
from app.analysis.evaluation.sequence import EventScorer
from app.arrays import Floats, Ints
from app.data.visits import Visits
from app.models.item_vectors.learn import user_matrix
from app.models.transformer.fitting import Replay

NEIGHBOURS, RECENT = 100, 200


def plain_rivals(replay: Replay, earlier: Visits, n_items: int) -> dict[str, EventScorer]:
    trending = baselines(earlier, n_items)["trending"](0, np.zeros(0, np.int64))
    trending = 1e-9 * trending / max(trending.max(initial=0), 1e-30)
    opened = user_matrix(earlier, n_items).sign()
    opened = sparse.diags_array(1 / np.sqrt(opened.sum(axis=1).clip(min=1))) @ opened
    openers = opened.T.tocsr()

    def faded(items: Ints, kept: float) -> Floats:
        return np.bincount(items, kept ** np.arange(len(items))[::-1], n_items).astype(np.float64)

    def repeat_last(event: int) -> Floats:
        scores, history = trending.copy(), replay.history(event)[-RECENT:]
        scores[history] = 1 + np.arange(len(history))
        return scores

    def recent_in_group(event: int) -> Floats:
        return trending + faded(replay.tokens.items[replay.circles.context(event)], 0.97)

    def nearest_users(event: int) -> Floats:
        history = replay.history(event)[-RECENT:]
        likeness = 0.9 ** np.arange(len(history))[::-1] @ openers[history]
        nearest = np.argsort(-likeness)[:NEIGHBOURS]
        return trending + likeness[nearest] @ opened[nearest]

    def unseen(scorer: EventScorer) -> EventScorer:
        def scores(event: int) -> Floats:
            own = scorer(event).copy()
            own[replay.history(event)] = -1
            return own

        return scores

    return {
        "k-nearest users": nearest_users,
        "k-nearest users, unseen": unseen(nearest_users),
        "repeat-last": repeat_last,
        "recent-in-group": recent_in_group,
        "trending": lambda _: trending,
        "trending, unseen": unseen(lambda _: trending),
    }
