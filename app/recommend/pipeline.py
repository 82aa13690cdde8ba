"""A list is made in five steps: choose the objective, score, apply the rules, select, explain."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from app.arrays import Floats, Ints
from app.data.catalogue import Catalogue
from app.data.users import UserState
from app.models.item_vectors.model import likeness
from app.models.returns.model import Basis
from app.models.returns.user_model import UserModel
from app.recommend.defaults import Choice, ListDefaults
from app.recommend.objectives import Published, Source, score
from app.recommend.request import ListRequest
from app.recommend.rules import left_out_for_everyone, left_out_for_user
from app.recommend.selection import best, draw


class ScoredItem(TypedDict):
    item_id: str
    score: float
    probability: NotRequired[float]
    impulse: NotRequired[float]
    utility: NotRequired[float]


@dataclass(frozen=True)
class UserList:
    items: list[ScoredItem]
    choice: Choice
    source: Source
    basis: Basis
    next_model: str | None
    unavailable: list[str] = field(default_factory=list)  # candidates that the rules left out


def make_lists(
    published: Published,
    users: Sequence[UserState],
    request: ListRequest,
    defaults: ListDefaults,
    now: int,
) -> list[UserList]:
    """One for each user."""
    catalogue = published.catalogue
    left_out = left_out_for_everyone(catalogue, request, now)
    recent = catalogue.keys_of(request.recent)
    lists = []
    for stored in users:
        user = replace(stored, history=stored.history.followed_by(recent, now), recent=recent)
        choice = defaults.choose(request, user, catalogue)
        scores = score(published, user, choice.objective, defaults.utility_weight)
        scores.values[left_out] = -np.inf
        scores.values[left_out_for_user(catalogue, user.history, choice.exclude_seen)] = -np.inf
        keys, items = _select(catalogue, scores.values, request)
        if request.explain and scores.user_model:
            _explain(items, catalogue.vectors.take(keys), scores.user_model)
        lists.append(
            UserList(
                items=items + _unknown_candidates(catalogue, request, items),
                choice=choice,
                source=scores.source,
                basis=scores.basis,
                next_model=scores.next_model,
                unavailable=_unavailable_candidates(catalogue, request, scores.values),
            )
        )
    return lists


def similar_items(
    catalogue: Catalogue, item_key: int, request: ListRequest, now: int
) -> list[ScoredItem]:
    """No items, while it has no vector."""
    scores = likeness(catalogue.vectors, np.array([item_key]))
    if scores is None:
        return []
    scores[left_out_for_everyone(catalogue, request, now)] = -np.inf
    scores[catalogue.vectors.unplaced] = scores[item_key] = -np.inf
    return _select(catalogue, scores, request)[1]


def _select(
    catalogue: Catalogue, scores: Floats, request: ListRequest
) -> tuple[Ints, list[ScoredItem]]:
    count = request.offset + request.n
    if request.temperature > 0:
        rng = np.random.default_rng(request.seed)
        keys, probabilities = draw(scores, catalogue.id_ranks, count, request.temperature, rng)
    else:
        keys, probabilities = best(scores, catalogue.id_ranks, count), np.zeros(0)
    keys, probabilities = keys[request.offset :], probabilities[request.offset :]
    items: list[ScoredItem] = [
        {"item_id": catalogue.ids[key], "score": value}
        for key, value in zip(keys.tolist(), scores[keys].tolist(), strict=True)
    ]
    for item, probability in zip(items, probabilities.tolist(), strict=False):
        item["probability"] = probability
    return keys, items


def _explain(items: list[ScoredItem], vectors: Floats, model: UserModel) -> None:
    for item, (impulse, utility) in zip(items, (vectors @ model.vectors.T).tolist(), strict=True):
        item["impulse"], item["utility"] = impulse, utility


def _unknown_candidates(
    catalogue: Catalogue, request: ListRequest, ranked: list[ScoredItem]
) -> list[ScoredItem]:
    """They have no score; this one keeps them last if the caller sorts again."""
    unknown = {item_id for item_id in request.candidates or () if catalogue.key_of(item_id) is None}
    last = min((item["score"] for item in ranked), default=1.0) - 1
    items: list[ScoredItem] = [{"item_id": item_id, "score": last} for item_id in sorted(unknown)]
    for item in items if request.temperature > 0 else ():
        item["probability"] = 1.0
    return items


def _unavailable_candidates(
    catalogue: Catalogue, request: ListRequest, scores: Floats
) -> list[str]:
    keys = catalogue.keys_of(list(dict.fromkeys(request.candidates or ())))
    return [catalogue.ids[key] for key in keys[scores[keys] == -np.inf].tolist()]
