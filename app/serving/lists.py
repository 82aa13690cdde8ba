"""Recommendations, rankings of a caller's candidates, and similar items."""

from dataclasses import dataclass

import numpy as np

from app import times
from app.arrays import Bools, Floats, dot
from app.ranking.catalogue import Catalogue, Filters
from app.ranking.selection import best, draw
from app.serving.memory import Memory
from app.serving.replies import Ranking, Recommendation, ScoredItem, moment
from app.serving.scores import Ask, Scored, score_items


@dataclass(frozen=True)
class Page:
    n: int = 10
    offset: int = 0
    temperature: float = 0
    seed: int | None = None


def recommend(
    memory: Memory, ask: Ask, page: Page, filters: Filters, exclude_seen: bool
) -> Recommendation:
    scored = score_items(memory, ask, with_visits=exclude_seen)
    allowed = scored.catalogue.candidates(filters, times.now())
    if exclude_seen:
        allowed[scored.history] = False
    return _reply(ask, scored, allowed, page)


def rank(memory: Memory, ask: Ask, page: Page, item_ids: list[str]) -> Ranking:
    scored = score_items(memory, ask, with_visits=False)
    catalogue, item_ids = scored.catalogue, list(dict.fromkeys(item_ids))
    allowed, known = np.zeros(len(catalogue), bool), catalogue.known(item_ids)
    allowed[known] = catalogue.live(times.now())[known]
    reply = _reply(ask, scored, allowed, page)

    # Unknown items have no score of their own; this one keeps them last if the caller sorts again.
    last = min((item["score"] for item in reply["items"]), default=1.0) - 1
    for item_id in sorted(i for i in item_ids if i not in catalogue.keys):
        reply["items"].append({"item_id": item_id, "score": last})
        if page.temperature > 0:
            reply["items"][-1]["probability"] = 1.0
    return {**reply, "unavailable": [catalogue.ids[key] for key in known[~allowed[known]]]}


def similar(memory: Memory, item_id: str, page: Page, filters: Filters) -> list[ScoredItem] | None:
    """None for an unknown item, and no items for one that has no vector yet."""
    catalogue = memory.snapshot().catalogue
    key = catalogue.keys.get(item_id)
    if key is None or catalogue.deleted[key]:
        return None
    if not catalogue.vectors[key].any():
        return []
    scores = dot(catalogue.vectors, catalogue.vectors[key]).clip(-1, 1)
    allowed = catalogue.candidates(filters, times.now())
    allowed[key] = allowed[catalogue.unplaced] = False
    return _page(catalogue, scores, allowed, page)


def _reply(ask: Ask, scored: Scored, allowed: Bools, page: Page) -> Recommendation:
    catalogue = scored.catalogue
    items = _page(catalogue, scored.scores, allowed, page)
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


def _page(catalogue: Catalogue, scores: Floats, allowed: Bools, page: Page) -> list[ScoredItem]:
    keys = np.flatnonzero(allowed)
    tie_ranks, count = catalogue.id_ranks, page.offset + page.n
    if len(keys) < len(allowed):
        scores, tie_ranks = scores[keys], tie_ranks[keys]
    probabilities: Floats = np.zeros(0)
    if page.temperature > 0:
        chosen, probabilities = draw(scores, tie_ranks, count, page.temperature, page.seed)
    else:
        chosen = best(scores, tie_ranks, count)
    chosen = chosen[page.offset :]
    items: list[ScoredItem] = [
        {"item_id": catalogue.ids[key], "score": score}
        for key, score in zip(keys[chosen].tolist(), scores[chosen].tolist(), strict=True)
    ]
    for item, probability in zip(items, probabilities[page.offset :].tolist(), strict=False):
        item["probability"] = probability
    return items
