"""Recommendations, rankings of a caller's candidates, and similar items."""

from dataclasses import dataclass

import numpy as np

from app import times
from app.arrays import Bools, Floats
from app.ranking.catalogue import Catalogue, Filters
from app.ranking.objectives import Objective, dot, return_scores
from app.ranking.selection import best, draw
from app.serving.memory import Memory
from app.serving.profile import Profile
from app.serving.replies import Basis, Ranking, Recommendation, ScoredItem, Source, moment
from app.serving.snapshot import Snapshot


@dataclass(frozen=True)
class Page:
    n: int = 10
    offset: int = 0
    temperature: float = 0
    seed: int | None = None


def recommend(
    memory: Memory,
    user_id: str,
    objective: Objective | None,
    page: Page,
    filters: Filters,
    exclude_seen: bool,
) -> Recommendation:
    snapshot, profile = memory.profile(user_id, with_visits=exclude_seen)
    allowed = snapshot.catalogue.candidates(filters, times.now())
    if exclude_seen and profile.visits:
        allowed[profile.visits.items[profile.visits.items < len(allowed)]] = False
    return _personal_list(memory, snapshot, profile, user_id, objective, allowed, page)


def rank(
    memory: Memory, user_id: str, objective: Objective | None, page: Page, item_ids: list[str]
) -> Ranking:
    snapshot, profile = memory.profile(user_id, with_visits=False)
    catalogue, item_ids = snapshot.catalogue, list(dict.fromkeys(item_ids))
    allowed, known = np.zeros(len(catalogue), bool), catalogue.known(item_ids)
    allowed[known] = catalogue.live(times.now())[known]
    reply = _personal_list(memory, snapshot, profile, user_id, objective, allowed, page)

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
    scores = dot(catalogue.vectors, catalogue.vectors[key])
    allowed = catalogue.candidates(filters, times.now())
    allowed[key] = False
    allowed[scores == 0] &= catalogue.vectors[scores == 0].any(axis=1)
    return _page(catalogue, scores, allowed, page)


def _personal_list(
    memory: Memory,
    snapshot: Snapshot,
    profile: Profile,
    user_id: str,
    objective: Objective | None,
    allowed: Bools,
    page: Page,
) -> Recommendation:
    catalogue, generation = snapshot.catalogue, snapshot.generation
    objective = objective or "utility"
    source: Source
    basis: Basis = "returns"
    if profile.model is not None:
        source, fitted_at = "personal", profile.fitted_at
        scores = return_scores(objective, profile.model, catalogue.vectors)
    elif generation is not None and len(generation.population):
        source, fitted_at = "population", snapshot.published_at
        scores = return_scores(objective, generation.population[0], catalogue.vectors)
    else:
        source, basis, fitted_at = "popular", "taste", None
        counts = memory.popularity(len(catalogue))
        scores = counts / (counts.max(initial=0) or 1)
    return {
        "user_id": user_id,
        "objective": objective,
        "source": source,
        "basis": basis,
        "fitted_at": moment(fitted_at),
        "items": _page(catalogue, scores, allowed, page),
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
