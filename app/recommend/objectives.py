"""Every item's score for one user, from the best models that there are for them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.arrays import Floats
from app.data.catalogue import Catalogue
from app.data.users import UserState
from app.models.interface import Models
from app.models.quick.model import QuickModel
from app.models.returns.histories import CONTENT_SCALE
from app.models.returns.model import Basis, ReturnsModel
from app.models.returns.user_model import UserModel
from app.models.transformer.model import Transformer
from app.recommend.request import NEXT_ITEM_OBJECTIVES, Objective

Source = Literal["personal", "population", "popular"]

NEXT_ITEM_MODELS = (Transformer, QuickModel)  # the first that has an answer gives it
# Keeps utility_rate finite for an item that would bring a user back without end.
MOST_STRENGTH = 0.99


@dataclass(frozen=True)
class Published:
    """All that lists are made from, besides the user."""

    catalogue: Catalogue  # with the models attached
    models: Models
    popularity: Floats | None = None  # by item key; it is read only if may_need_popularity()


@dataclass(frozen=True)
class Scores:
    values: Floats  # (items,)
    source: Source
    basis: Basis = "taste"
    next_model: str | None = None
    user_model: UserModel | None = None


def may_need_popularity(models: Models) -> bool:
    """Whether some user would get no scores from the models under some objective."""
    returns = models.get(ReturnsModel)
    return not (models.get(QuickModel) and returns and returns.typical.vectors.any())


def score(
    published: Published, user: UserState, objective: Objective, utility_weight: float
) -> Scores:
    if objective in NEXT_ITEM_OBJECTIVES:
        scores = _by_next_item(published, user, utility_weight if objective == "balanced" else 0)
    else:
        scores = _by_returns(published, user, objective)
    return scores or _by_popularity(published)


def _by_next_item(published: Published, user: UserState, utility_weight: float) -> Scores | None:
    """log P(item is next) + utility_weight · utility · the item's vector"""
    catalogue, models = published.catalogue, published.models
    returns = models.get(ReturnsModel)
    personal = returns.personal_model(user, catalogue.vectors) if returns else None
    if returns and not returns.has_users and personal is None:
        return None  # the models were fitted before there was any event
    for kind in NEXT_ITEM_MODELS:
        model = models.get(kind)
        if model and (values := model.scores(user, catalogue, models)) is not None:
            break
    else:
        return None

    utilities = returns.scores(user, catalogue, models) if returns and utility_weight else None
    is_personal = personal or len(user.history) or kind is Transformer
    return Scores(
        values=values if utilities is None else values + utility_weight * utilities,
        source="personal" if is_personal else "population",
        basis=returns.basis if returns else "taste",
        next_model=kind.NAME,
        user_model=(personal or returns.typical) if returns else None,
    )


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
