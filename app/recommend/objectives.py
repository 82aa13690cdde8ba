"""Every item's score for one user, from the best models that there are for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app import times
from app.arrays import Floats
from app.data.catalogue import UNSET, Catalogue
from app.data.users import UserState
from app.models.quick.model import QuickModel
from app.models.returns.histories import CONTENT_SCALE
from app.models.returns.model import Basis, ReturnsModel
from app.models.returns.user_model import UserModel
from app.models.transformer.model import Transformer
from app.models.trending.model import Trending
from app.recommend.balanced import Scored
from app.recommend.published import Published
from app.recommend.request import NEXT_ITEM_OBJECTIVES, Objective

Source = Literal["personal", "population", "popular", "shared"]

# Keeps utility_rate finite for an item that would bring a user back without end.
MOST_STRENGTH = 0.99
UNDATED_HANDICAP = 15  # more than the log of any age in days


@dataclass(frozen=True)
class Scores:
    values: Floats  # (items,)
    source: Source
    basis: Basis = "taste"
    next_model: str | None = None
    user_model: UserModel | None = None
    are_logs: bool = False  # of a chance or a count
    ceiling: float = -np.inf  # as in Scored


def score(
    published: Published,
    user: UserState,
    objective: Objective,
    now: int,
    balanced: Callable[[], Scored],
) -> Scores:
    if objective == "newest":
        return _by_age(published.catalogue, now)
    if objective == "trending":
        values = published.models[Trending].scores(user, published.catalogue, published.models)
        return Scores(values, "shared", are_logs=True)
    if objective in NEXT_ITEM_OBJECTIVES:
        scores = _by_chance(published, user, balanced if objective == "balanced" else None)
    else:
        scores = _by_returns(published, user, objective)
    return scores or _by_popularity(published)


def by_likeness(published: Published, item_id: str, fills_up: bool) -> Scores:
    """No item has a score while this one has neither a description nor shared users.

    Others of that sort are left out, or come last in a list that `fills_up`.
    """
    catalogue, key = published.catalogue, published.catalogue.present_key(item_id)
    if (
        key is None
        or not (values := published.neighbours.likeness(catalogue, np.array([key]))).any()
    ):
        return Scores(np.full(len(catalogue), -np.inf), "shared")
    unplaced = catalogue.vectors.unplaced
    values[unplaced[values[unplaced] == 0]] = min(values.min(), 0) - 1 if fills_up else -np.inf
    values[key] = -np.inf
    return Scores(values, "shared")


def _by_age(catalogue: Catalogue, now: int) -> Scores:
    """−log(1 + days before the newest item). Those with no published_at come after the rest."""
    born_at = catalogue.born_at
    newest = born_at[born_at <= now].max(initial=0)
    days = (newest - born_at).clip(min=0) / times.DAY
    return Scores(
        -np.log1p(days) - UNDATED_HANDICAP * (catalogue.published_at == UNSET),
        "shared",
        are_logs=True,
    )


def _by_chance(
    published: Published, user: UserState, balanced: Callable[[], Scored] | None
) -> Scores | None:
    """log P(the item is next), or what `balanced` makes of log P(it is opened now)"""
    catalogue, models = published.catalogue, published.models
    returns = models.get(ReturnsModel)
    personal = returns.personal_model(user, catalogue.vectors) if returns else None
    if models.get(QuickModel) is None or (returns and not returns.has_users and personal is None):
        return None  # there are no models, or they were fitted before there was any event
    scored = balanced() if balanced else by_next(published, user)
    history = user.history
    is_personal = (
        personal or len(history) or len(history.opinions.items) or scored.model == Transformer.NAME
    )
    return Scores(
        values=scored.values,
        ceiling=scored.ceiling,
        source="personal" if is_personal else "population",
        basis=returns.basis if returns else "taste",
        next_model=scored.model,
        user_model=(personal or returns.typical) if returns else None,
        are_logs=True,
    )


def by_next(published: Published, user: UserState) -> Scored:
    catalogue, models = published.catalogue, published.models
    transformer = models.get(Transformer)
    if transformer and (values := transformer.scores(user, catalogue, models)) is not None:
        return Scored(values, Transformer.NAME)
    return Scored(models[QuickModel].scores(user, catalogue, models), QuickModel.NAME)


def _by_returns(published: Published, user: UserState, objective: Objective) -> Scores | None:
    returns, vectors = published.models.get(ReturnsModel), published.catalogue.vectors
    if returns is None:
        return None
    personal = returns.personal_model(user, vectors)
    model = personal or returns.typical
    if not model.vectors.any():
        return None

    # Nothing is known of an item with no vector, so it must not pass for a neutral one.
    if objective == "utility_rate":
        values = _utility_rate(
            model, vectors.products(model.impulse), vectors.products(model.utility)
        )
        values[vectors.unplaced] = 0
    else:
        direction = model.utility if objective == "utility" else model.impulse + model.utility
        values = vectors.products(direction)
        values[vectors.unplaced] = values.min(initial=0) - 1
    return Scores(values, "personal" if personal else "population", returns.basis, user_model=model)


def _utility_rate(model: UserModel, impulses: Floats, utilities: Floats) -> Floats:
    """base_rate · utility strength / (1 − impulse strength − utility strength)"""
    fading = (model.levels[0] + CONTENT_SCALE * impulses).clip(min=0)
    lasting = (model.levels[1] + CONTENT_SCALE * utilities).clip(min=0)
    return model.base_rate * lasting / (1 - (fading + lasting).clip(max=MOST_STRENGTH))


def _by_popularity(published: Published) -> Scores:
    values = np.zeros(len(published.catalogue))
    if published.popularity is not None:
        counts = published.popularity[: len(values)]
        values[: len(counts)] = counts / (counts.max(initial=0) or 1)
    return Scores(values, "popular")
