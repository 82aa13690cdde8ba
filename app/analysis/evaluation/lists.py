"""How often a list made at one moment holds something that the user opens later."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from app import times
from app.analysis.evaluation.fitting import Fitted
from app.arrays import Bools, Floats
from app.data.splits import since
from app.data.visits import Visits
from app.models.interface import LIST_LENGTH, Models
from app.recommend.defaults import ListDefaults
from app.recommend.pipeline import make_lists
from app.recommend.published import Published
from app.recommend.request import ListRequest, Objective

LEAST_EARLIER_ITEMS, MOST_LISTS = 3, 4_000
TRENDING_HALF_LIFE = 7 * times.DAY
BASELINES = ("popular", "trending")


@dataclass(frozen=True)
class ListResults:
    hits: Bools  # (users,) the list held an item that they opened for the first time later
    lists: list[frozenset[str]]


def trending(visits: Visits, n_items: int) -> Floats:
    fading = np.exp2((visits.item_times - visits.newest) / TRENDING_HALF_LIFE)
    return np.bincount(visits.items, visits.weights * fading, n_items).astype(np.float64)


def new_items(earlier: Visits, later: Visits) -> Iterator[tuple[int, set[int]]]:
    """Of each user who has enough earlier items, and opens others later."""
    old, new = (np.split(part.items, part.event_offsets[1:-1]) for part in (earlier, later))
    shared = np.intersect1d(earlier.user_keys, later.user_keys, return_indices=True)
    for key, earlier_place, later_place in zip(*shared, strict=True):
        seen = set(old[earlier_place].tolist())
        if len(seen) >= LEAST_EARLIER_ITEMS and (wanted := set(new[later_place].tolist()) - seen):
            yield int(key), wanted


def unseen_hits(
    fitted: Fitted, whole: Visits, objectives: Sequence[Objective], defaults: ListDefaults
) -> dict[str, ListResults]:
    """For the baselines and these objectives, with lists made when the fitted log ends."""
    catalogue, earlier, moment = (
        fitted.published.catalogue,
        fitted.corpus.log.visits,
        fitted.corpus.now,
    )
    cases = list(new_items(earlier, since(whole, moment)))
    cases = cases[:: 1 + len(cases) // MOST_LISTS]
    users = fitted.users(np.array([key for key, _ in cases], np.int64))
    wanted = [{catalogue.ids[key] for key in keys} for _, keys in cases]

    def results(published: Published, objective: Objective) -> ListResults:
        request = ListRequest(n=LIST_LENGTH, objective=objective, exclude_seen=True)
        lists = [
            frozenset(item["item_id"] for item in made.items)
            for made in make_lists(published, users, request, defaults, moment)
        ]
        hits = [bool(listed & opened) for listed, opened in zip(lists, wanted, strict=True)]
        return ListResults(np.array(hits, bool), lists)

    # With no models the pipeline ranks by whatever popularity it is given, under the same rules.
    counts = earlier.item_weights(), trending(earlier, len(catalogue))
    baselines = {
        name: results(Published(catalogue, Models(), popularity), "next")
        for name, popularity in zip(BASELINES, counts, strict=True)
    }
    return baselines | {objective: results(fitted.published, objective) for objective in objectives}
