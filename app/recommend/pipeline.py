"""A list is made in five steps: choose the objective, score, apply the rules, select, explain."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from app.arrays import Floats, Ints
from app.data.catalogue import Catalogue
from app.data.users import UserState
from app.models.returns.model import Basis
from app.models.returns.user_model import UserModel
from app.recommend import reasons
from app.recommend.balanced import Balancer
from app.recommend.defaults import Choice, ListDefaults
from app.recommend.objectives import Scores, Source, score
from app.recommend.published import Published
from app.recommend.request import ListRequest, Objective
from app.recommend.rules import left_out_for_everyone, left_out_for_user
from app.recommend.selection import best, draw


class ScoredItem(TypedDict):
    item_id: str
    score: float
    probability: NotRequired[float]
    impulse: NotRequired[float]
    utility: NotRequired[float]
    because: NotRequired[str | None]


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
    balancer = Balancer(published, defaults, now, when_shown=request.candidates is not None)
    unlisted = catalogue.availability(now).unlisted if request.candidates is None else left_out
    lists = []
    for stored in users:
        user = replace(stored, history=stored.history.followed_by(recent, now), recent=recent)
        choice = defaults.choose(request, user)
        scores = score(balancer, user, choice.objective)
        values, theirs = (
            scores.values,
            left_out_for_user(published, user.history, choice.exclude_seen),
        )
        if choice.objective == "balanced" and scores.next_model:
            # A request's own filters come afterwards, so that they do not change the order.
            values = balancer.balance(values, user, np.append(unlisted, theirs))
        values[left_out] = values[theirs] = -np.inf
        keys, items = _select(catalogue, values, request)
        if request.explain and scores.user_model:
            _explain(items, catalogue.vectors.take(keys), scores.user_model)
        if request.explain:
            _give_reasons(
                items, catalogue, _reasons(balancer, user, keys, choice.objective, scores)
            )
        lists.append(
            UserList(
                items=items + _unknown_candidates(catalogue, request, items),
                choice=choice,
                source=scores.source,
                basis=scores.basis,
                next_model=scores.next_model,
                unavailable=_unavailable_candidates(catalogue, request, values),
            )
        )
    return lists


def similar_items(
    published: Published, item_key: int, user: UserState, request: ListRequest, now: int
) -> list[ScoredItem]:
    """No items, while it has neither a description nor shared users."""
    catalogue = published.catalogue
    scores = published.neighbours.likeness(catalogue, np.array([item_key]))
    unplaced = catalogue.vectors.unplaced
    if not scores.any():
        return []
    scores[unplaced[scores[unplaced] == 0]] = scores[item_key] = -np.inf
    scores[left_out_for_everyone(catalogue, request, now)] = -np.inf
    scores[left_out_for_user(published, user.history, bool(request.exclude_seen))] = -np.inf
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


def _reasons(
    balancer: Balancer, user: UserState, keys: Ints, objective: Objective, scores: Scores
) -> list[int | None]:
    if scores.source != "personal" or len(keys) == 0:
        return [None] * len(keys)
    if scores.next_model is None:
        return reasons.by_vectors(balancer.published, user, keys)
    return reasons.by_leaving_out(
        balancer.published, user, keys, lambda other: score(balancer, other, objective).values
    )


def _give_reasons(items: list[ScoredItem], catalogue: Catalogue, sources: list[int | None]) -> None:
    for item, source in zip(items, sources, strict=True):
        item["because"] = None if source is None else catalogue.ids[source]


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
