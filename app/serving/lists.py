"""Recommendations, rankings of a caller's candidates, and similar items."""

from dataclasses import dataclass

import numpy as np

from app import times
from app.arrays import Floats, Ints, dot
from app.data.catalogue import Catalogue, Filters
from app.recommend.selection import best, draw
from app.serving.memory import Memory
from app.serving.replies import Ranking, Recommendation, ScoredItem, moment
from app.serving.scores import Ask, Known, Scored, look_up, score_items

_UNSEEDED = np.random.default_rng()


@dataclass(frozen=True)
class Page:
    n: int = 10
    offset: int = 0
    temperature: float = 0
    seed: int | None = None


def recommend(
    memory: Memory,
    ask: Ask,
    page: Page,
    filters: Filters,
    exclude_seen: bool,
    known: Known | None = None,
) -> Recommendation:
    scored = score_items(memory, ask, known or look_up(memory, ask, exclude_seen))
    scored.scores[scored.catalogue.left_out(filters, times.now())] = -np.inf
    if exclude_seen:
        scored.scores[scored.history] = -np.inf
    return _reply(ask, scored, page)


def rank(memory: Memory, ask: Ask, page: Page, item_ids: list[str]) -> Ranking:
    scored = score_items(memory, ask, look_up(memory, ask, with_visits=False))
    catalogue, item_ids = scored.catalogue, list(dict.fromkeys(item_ids))
    known = catalogue.known(item_ids)
    live = catalogue.availability(times.now()).live[known]
    reply = _reply(ask, scored, page, np.sort(known[live]))

    # Unknown items have no score of their own; this one keeps them last if the caller sorts again.
    last = min((item["score"] for item in reply["items"]), default=1.0) - 1
    for item_id in sorted(i for i in item_ids if i not in catalogue.keys):
        reply["items"].append({"item_id": item_id, "score": last})
        if page.temperature > 0:
            reply["items"][-1]["probability"] = 1.0
    return {**reply, "unavailable": [catalogue.ids[key] for key in known[~live]]}


def similar(memory: Memory, item_id: str, page: Page, filters: Filters) -> list[ScoredItem] | None:
    """None for an unknown item, and no items for one that has no vector yet."""
    catalogue = memory.snapshot().catalogue
    key = catalogue.keys.get(item_id)
    if key is None or catalogue.deleted[key]:
        return None
    if not (vector := catalogue.vectors[key]).any():
        return []
    scores = catalogue.products(vector)
    scores[catalogue.left_out(filters, times.now())] = -np.inf
    scores[catalogue.unplaced] = scores[key] = -np.inf
    items = _page(catalogue, scores, vector, page)
    return [{**item, "score": min(max(item["score"], -1.0), 1.0)} for item in items]


def _reply(ask: Ask, scored: Scored, page: Page, among: Ints | None = None) -> Recommendation:
    catalogue = scored.catalogue
    items = _page(catalogue, scored.scores, scored.direction, page, among)
    if ask.explain and scored.vectors is not None:
        pulls = (
            catalogue.vectors[catalogue.known([item["item_id"] for item in items])]
            @ scored.vectors.T
        )
        for item, (impulse, utility) in zip(items, pulls.tolist(), strict=True):
            item["impulse"], item["utility"] = impulse, utility
    return {
        "user_id": ask.user_id,
        "objective": scored.objective,
        "source": scored.source,
        "basis": scored.basis,
        "model": scored.next_model,
        "arm": ask.arm,
        "fitted_at": moment(scored.fitted_at),
        "items": items,
    }


def _page(
    catalogue: Catalogue,
    scores: Floats,
    direction: Floats | None,
    page: Page,
    among: Ints | None = None,
) -> list[ScoredItem]:
    """`direction` is given where the scores are its products with the vectors, through BLAS."""
    tie_ranks, count = catalogue.id_ranks, page.offset + page.n
    if among is not None:
        scores, tie_ranks = scores[among], tie_ranks[among]

    def keys_of(places: Ints) -> Ints:
        return places if among is None else among[places]

    def exact(places: Ints) -> Floats:
        assert direction is not None
        again = dot(catalogue.vectors[keys_of(places)], direction)
        return np.where(again == 0, scores[places], again)  # an item with no vector stays last

    probabilities: list[float] = []
    if page.temperature > 0:
        rng = _UNSEEDED if page.seed is None else np.random.default_rng(page.seed)
        chosen, chances = draw(scores, tie_ranks, count, page.temperature, rng)
        probabilities = chances[page.offset :].tolist()
    else:
        chosen = best(scores, tie_ranks, count, None if direction is None else exact)
    chosen = chosen[page.offset :]
    items: list[ScoredItem] = [
        {"item_id": catalogue.ids[key], "score": score}
        for key, score in zip(keys_of(chosen).tolist(), scores[chosen].tolist(), strict=True)
    ]
    for item, probability in zip(items, probabilities, strict=False):
        item["probability"] = probability
    return items
