"""Learns what all users share: the item vectors and the directions that users are fitted in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from app.arrays import Floats
from app.sessions.visits import Visits
from app.store.items import VECTOR_TYPE
from app.vectors.factorise import leading_directions
from app.vectors.learn import LEARNED_DIMENSIONS, align, fill_in, learn_vectors
from app.vectors.text import text_features

ITEM_COLUMNS = ("item_id", "title", "categories", "vector")
# A fit's cost grows with the square of its dimensions, and no history could pin down many more.
FITTED_DIMENSIONS = 16
MOST_EXACT_DIMENSIONS = 31


def place_items(items: Sequence[Any], visits: Visits, previous: Floats | None) -> Floats:
    """(items, dimensions). `previous` holds the vectors being served, if any."""
    has_vector = np.array([item.vector is not None for item in items], bool)
    supplied = np.frombuffer(b"".join(item.vector or b"" for item in items), VECTOR_TYPE)
    if has_vector.all() and len(items):
        return supplied.reshape(len(items), -1)

    text = text_features([item.title for item in items], [item.categories for item in items])
    id_ranks = np.argsort(sorted(range(len(items)), key=lambda key: items[key].item_id))
    learned = learn_vectors(visits, text, id_ranks)
    if has_vector.any():
        vectors = np.zeros((len(items), len(supplied) // has_vector.sum()), np.float32)
        vectors[has_vector] = supplied.reshape(-1, vectors.shape[1])
        return fill_in(vectors, has_vector, learned)
    if previous is not None and previous.shape[1] == LEARNED_DIMENSIONS:
        return align(learned, previous)
    return learned


def fitted_directions(item_vectors: Floats, popularity: Floats) -> Floats:
    """(dimensions, fitted dimensions): every axis of a short vector, or a long one's main ones."""
    if item_vectors.shape[1] <= MOST_EXACT_DIMENSIONS:
        return np.eye(item_vectors.shape[1], dtype=np.float32)
    weighted = item_vectors * np.sqrt(popularity, dtype=np.float32)[:, None]
    return leading_directions(weighted, FITTED_DIMENSIONS)[0]
