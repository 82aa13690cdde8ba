"""Which item in a user's history did most to put another in their list."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from app.arrays import Floats, Ints
from app.data.users import UserState
from app.recommend.published import Published

LATEST_ITEMS, SUSPECTS_AN_ITEM, MOST_TRIED = 50, 3, 30
# An item that the history lifts by less, or that is less like it, owes its place to other people.
LEAST_NATS, LEAST_LIKENESS = 0.2, 0.1


def by_leaving_out(
    published: Published,
    user: UserState,
    listed: Ints,
    chances: Callable[[list[UserState]], Floats],
) -> list[int | None]:
    """For each listed item, the one without which its chance falls most, of those most like it.

    `chances` gives the listed items' for each of some users.
    """
    sources = _sources(published, user)
    if len(sources) == 0:
        return [None] * len(listed)
    catalogue, neighbours = published.catalogue, published.neighbours
    likeness = np.array([neighbours.likeness(catalogue, item, listed) for item in sources[:, None]])
    likeness[sources[:, None] == listed] = np.inf  # a repeat
    by_turn = np.argsort(-likeness, axis=0, kind="stable")[:SUSPECTS_AN_ITEM].ravel()
    rows = list(dict.fromkeys(by_turn.tolist()))[:MOST_TRIED]
    tried = sources[rows]
    whole, *without = chances(
        [user, *(replace(user, history=user.history.without(i)) for i in tried)]
    )
    lifts = whole - np.array(without)
    return _strongest(tried, lifts * (likeness[rows] >= LEAST_LIKENESS), LEAST_NATS)


def by_vectors(published: Published, user: UserState, listed: Ints) -> list[int | None]:
    """For lists that rank by u¹ and u², which are built from the vectors of what was opened."""
    sources, vectors = _sources(published, user), published.catalogue.vectors
    if len(sources) == 0:
        return [None] * len(listed)
    return _strongest(sources, vectors.take(sources) @ vectors.take(listed).T, 0)


def _sources(published: Published, user: UserState) -> Ints:
    """Latest first. A deleted item must not be named, and a rejected one is no reason."""
    catalogue, history = published.catalogue, user.history
    items = np.array(list(dict.fromkeys(history.openings.items[::-1].tolist())), np.int64)
    items = items[items < len(catalogue)]
    is_barred = catalogue.deleted[items] | np.isin(
        items, published.rating_scale.rejected(history.opinions)
    )
    return items[~is_barred][:LATEST_ITEMS]


def _strongest(sources: Ints, effects: Floats, least: float) -> list[int | None]:
    pairs = zip(sources[effects.argmax(axis=0)].tolist(), effects.max(axis=0).tolist(), strict=True)
    return [source if effect > least else None for source, effect in pairs]
