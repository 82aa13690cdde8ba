"""How often a list made at one moment holds something that the user opens later."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from app import times
from app.arrays import Bools, Floats, Ints
from app.data.splits import before, since
from app.data.visits import Visits
from app.recommend.selection import best

LIST_LENGTH, LEAST_EARLIER_ITEMS = 10, 3
TRENDING_HALF_LIFE = 7 * times.DAY

Scorer = Callable[[int, Ints], Floats]  # from a user's key and their items so far, oldest first


@dataclass(frozen=True)
class ListResults:
    hits: Bools  # (users,) the list held an item that they opened for the first time later
    lists: list[frozenset[int]]


def baselines(earlier: Visits, n_items: int) -> dict[str, Scorer]:
    popular = earlier.item_weights(n_items)
    fading = np.exp2((earlier.item_times - earlier.newest) / TRENDING_HALF_LIFE)
    trending = np.bincount(earlier.items, earlier.weights * fading, n_items).astype(np.float64)
    return {"popular": lambda *_: popular, "trending": lambda *_: trending}


def _cases(visits: Visits, moment: int) -> Iterator[tuple[int, Ints, set[int]]]:
    earlier, later = before(visits, moment), since(visits, moment)
    old, new = (np.split(part.items, part.event_offsets[1:-1]) for part in (earlier, later))
    for key, a, b in zip(
        *np.intersect1d(earlier.user_keys, later.user_keys, return_indices=True), strict=True
    ):
        seen = set(old[a].tolist())
        if len(seen) >= LEAST_EARLIER_ITEMS and (wanted := set(new[b].tolist()) - seen):
            yield int(key), old[a], wanted


def unseen_hits(
    visits: Visits, moment: int, scorers: dict[str, Scorer], id_ranks: Ints, most_users: int = 5_000
) -> dict[str, ListResults]:
    cases = list(_cases(visits, moment))
    cases = cases[:: 1 + len(cases) // most_users]
    results = {}
    for name, scorer in scorers.items():
        lists = []
        for key, history, _ in cases:
            scores = scorer(key, history).copy()
            scores[history] = -np.inf
            lists.append(
                frozenset(best(scores, id_ranks, LIST_LENGTH).tolist()) - set(history.tolist())
            )
        hits = [not own.isdisjoint(wanted) for own, (*_, wanted) in zip(lists, cases, strict=True)]
        results[name] = ListResults(np.array(hits, bool), lists)
    return results
