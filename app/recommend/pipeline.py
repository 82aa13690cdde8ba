"""A list is made in five steps: choose the objective, score, apply the rules, select, explain."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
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
from app.recommend.objectives import Scores, Source, by_likeness, by_next, score
from app.recommend.published import Published
from app.recommend.request import ListRequest, Objective
from app.recommend.rules import Rules, admits_unknown_item, is_filtered, left_out_for_user
from app.recommend.selection import best, draw
from app.recommend.variety import Cap, best_varied, draw_varied

USERS_AT_ONCE = 16  # whose scores fit in a processor's cache
NARROW_SHARE = 0.1  # past it, picking out the items that pass costs more than scoring all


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
    pages = Pipeline(published, defaults, now).pages(users, [[request]] * len(users))
    return [made for [made] in pages]


class Pipeline:
    """For any number of users at one moment."""

    def __init__(self, published: Published, defaults: ListDefaults, now: int) -> None:
        self._published, self._catalogue, self._defaults = published, published.catalogue, defaults
        self._balancer = Balancer(published, defaults, now)
        self._rules = Rules(published.catalogue, now)

    def pages(
        self, users: Sequence[UserState], requests: Sequence[Sequence[ListRequest]]
    ) -> list[list[UserList]]:
        """For each user, a list for each of their requests, with no item in two."""
        pages, asked = [], list(zip(users, requests, strict=True))
        for start in range(0, len(users), USERS_AT_ONCE):
            batch = asked[start : start + USERS_AT_ONCE]
            self._balancer.foresee([user for user, own in batch if any(map(self._is_usual, own))])
            pages += [self._page(user, own) for user, own in batch]
        return pages

    def _is_usual(self, request: ListRequest) -> bool:
        is_own = not request.recent and request.candidates is None and request.similar_to is None
        return is_own and (request.objective or self._defaults.objective) == "balanced"

    def _page(self, user: UserState, requests: Sequence[ListRequest]) -> list[UserList]:
        """The lists that can share scores do."""
        rows: list[UserList] = []
        scored: dict[Hashable, Scores] = {}
        for request in requests:
            taken = [item["item_id"] for row in rows for item in row.items]
            rows.append(self._list(user, request, self._catalogue.keys_of(taken), scored))
        return rows

    def _list(
        self, user: UserState, request: ListRequest, taken: Ints, scored: dict[Hashable, Scores]
    ) -> UserList:
        catalogue, balancer, rules = self._catalogue, self._balancer, self._rules
        if request.recent:
            recent = catalogue.keys_of(request.recent)
            user = replace(
                user, history=user.history.followed_by(recent, balancer.now), recent=recent
            )
        choice = self._defaults.choose(request)
        if request.candidates is not None:
            balancer = replace(balancer, when_shown=True)

        subject = request.similar_to and (request.similar_to, is_filtered(request, user))
        alike = (
            subject,
            choice.objective,
            choice.exclude_seen,
            tuple(request.recent),
            request.popularity_discount,
        )
        scores_of = partial(self._scores, balancer, user, request, choice)
        passing = rules.passing(request, user)

        def listed_by(scores: Scores) -> tuple[Ints, list[ScoredItem]]:
            # Restrictions come after the scores, so that they leave the order of what passes.
            values = rules.boost(scores.values.copy(), scores.are_logs, request, user)
            values = rules.restrict(values, passing, request, user)
            values[taken] = -np.inf
            return _select(catalogue, values, request)

        # The likely items are tried first, and the rest only if one might have had a place.
        if request.temperature > 0 and (alike not in scored or scored[alike].ceiling > -np.inf):
            scored[alike] = scores_of(None)
        elif alike not in scored:
            scored[alike] = scores_of(catalogue.keys_of(request.candidates or ()))
        keys, items = listed_by(scores := scored[alike])
        if not _is_sure(scores, request, items):
            if passing is not None and np.count_nonzero(passing) <= NARROW_SHARE * len(catalogue):
                scores = scores_of(np.flatnonzero(passing))
            else:
                scores = scored[alike] = scores_of(None)
            keys, items = listed_by(scores)

        if request.explain and scores.user_model:
            _explain(items, catalogue.vectors.take(keys), scores.user_model)
        if request.explain and request.similar_to is None:
            _give_reasons(
                items, catalogue, _reasons(balancer, user, keys, choice.objective, scores)
            )
        if request.candidates:
            items += _unknown_candidates(catalogue, request, user, items)
        listed = {item["item_id"] for item in items}
        return UserList(
            items=items,
            choice=choice,
            source=scores.source,
            basis=scores.basis,
            next_model=scores.next_model,
            unavailable=[i for i in dict.fromkeys(request.candidates or ()) if i not in listed],
        )

    def _scores(
        self,
        balancer: Balancer,
        user: UserState,
        request: ListRequest,
        choice: Choice,
        needed: Ints | None,  # beside the likely items; None for all
    ) -> Scores:
        """With -inf for what is unavailable, and for what the user has turned down or seen."""
        published = self._published
        theirs = left_out_for_user(published, user.history, choice.exclude_seen)
        left_out = np.concatenate([self._rules.unavailable(request), theirs])
        if request.similar_to is None:
            balanced = partial(
                balancer.balance, user, left_out, request.popularity_discount, needed
            )
            scores = score(published, user, choice.objective, balancer.now, balanced)
        else:
            scores = by_likeness(published, request.similar_to, is_filtered(request, user))
        scores.values[left_out] = -np.inf
        return scores


def _is_sure(scores: Scores, request: ListRequest, items: list[ScoredItem]) -> bool:
    """That no item without a score would have made the list."""
    if scores.ceiling == -np.inf or request.candidates is not None:
        return True
    most_boost = sum(max(math.log(boost["factor"]), 0) for boost in request.boosts)
    return len(items) == request.n and items[-1]["score"] >= scores.ceiling + most_boost


def _select(
    catalogue: Catalogue, scores: Floats, request: ListRequest
) -> tuple[Ints, list[ScoredItem]]:
    count, ranks, temperature = request.offset + request.n, catalogue.id_ranks, request.temperature
    caps = [
        Cap(catalogue.column(name).labels, most)
        for rules in request.restrictions
        for name, most in rules.caps
    ]
    if temperature > 0:
        rng = np.random.default_rng(request.seed)
        keys, probabilities = (
            draw_varied(scores, ranks, count, caps, temperature, rng)
            if caps
            else draw(scores, ranks, count, temperature, rng)
        )
    else:
        keys = best_varied(scores, ranks, count, caps) if caps else best(scores, ranks, count)
        probabilities = np.zeros(0)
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
    published, balancer = balancer.published, replace(balancer)  # with nothing foreseen

    def chances(users: list[UserState]) -> Floats:
        if objective == "next":
            return np.array([by_next(published, one).values[keys] for one in users])
        balancer.foresee(users)
        return np.array([balancer.chances(one, keys).values[keys] for one in users])

    return reasons.by_leaving_out(published, user, keys, chances)


def _give_reasons(items: list[ScoredItem], catalogue: Catalogue, sources: list[int | None]) -> None:
    for item, source in zip(items, sources, strict=True):
        item["because"] = None if source is None else catalogue.ids[source]


def _unknown_candidates(
    catalogue: Catalogue, request: ListRequest, user: UserState, ranked: list[ScoredItem]
) -> list[ScoredItem]:
    """They have no score; this one keeps them last if the caller sorts again."""
    unknown = {
        item_id
        for item_id in request.candidates or ()
        if catalogue.key_of(item_id) is None and admits_unknown_item(item_id, request, user)
    }
    last = min((item["score"] for item in ranked), default=1.0) - 1
    items: list[ScoredItem] = [{"item_id": item_id, "score": last} for item_id in sorted(unknown)]
    for item in items if request.temperature > 0 else ():
        item["probability"] = 1.0
    return items
