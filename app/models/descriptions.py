"""What is known of the items before any model, and their vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from app.arrays import Bools, Floats, Ints, unit
from app.data.records import VECTOR_TYPE
from app.data.visits import Visits
from app.models.item_vectors.factorise import leading_directions
from app.models.item_vectors.learn import LEARNED_DIMENSIONS, align, fill_in, learn_vectors
from app.models.item_vectors.text import text_features
from app.models.item_vectors.topics import topic_centres

ITEM_COLUMNS = ("item_id", "title", "categories", "vector", "published_at")
CONTENT_DIMENSIONS = 32


@dataclass(frozen=True)
class Descriptions:
    """What callers have said about the items, by key."""

    id_ranks: Ints
    text: sparse.csr_array  # (items, terms)
    has_vector: Bools
    supplied: Floats  # (items, dimensions); zero rows where there is none
    published_at: Ints  # 0 where unknown
    first_categories: Ints  # a number for each name; -1 for none

    @staticmethod
    def of(items: Sequence[Any]) -> "Descriptions":  # rows with ITEM_COLUMNS
        has_vector = np.array([item.vector is not None for item in items], bool)
        packed = np.frombuffer(b"".join(item.vector or b"" for item in items), VECTOR_TYPE)
        supplied = np.zeros((len(items), len(packed) // max(has_vector.sum(), 1)), np.float32)
        supplied[has_vector] = packed.reshape(has_vector.sum(), supplied.shape[1])
        firsts = [item.categories[0] if item.categories else "" for item in items]
        return Descriptions(
            np.argsort(sorted(range(len(items)), key=lambda key: items[key].item_id)),
            text_features([item.title for item in items], [item.categories for item in items]),
            has_vector,
            supplied,
            np.array([item.published_at or 0 for item in items], np.int64),
            np.unique(np.array(["", *firsts], object), return_inverse=True)[1][1:] - 1,
        )

    def __len__(self) -> int:
        return len(self.id_ranks)

    def topic_centres(self, vectors: Floats) -> Floats:
        by_id = np.argsort(self.id_ranks)
        return topic_centres(vectors[by_id[self.first_categories[by_id] < 0]])

    def contents(self) -> Floats:
        """Short vectors that owe nothing to the log, so that replaying it shows their worth."""
        parts = [np.zeros((len(self), 0), np.float32)]
        if self.has_vector.any():
            centred = self.supplied - self.supplied.sum(axis=0) / self.has_vector.sum(
                dtype=np.float32
            )
            centred[~self.has_vector] = 0
            parts.append(
                unit(centred @ leading_directions(centred[:20_000], CONTENT_DIMENSIONS)[0])
            )
        if self.text.nnz:
            terms = self.text.T.astype(np.float32).tocsr()
            directions, energies = leading_directions(terms, CONTENT_DIMENSIONS, self.id_ranks)
            parts.append(directions * np.sqrt(energies, dtype=np.float32))
        return np.ascontiguousarray(unit(np.hstack(parts)))  # or take() would copy it each time


def place_items(items: Descriptions, visits: Visits, previous: Floats | None) -> Floats:
    """(items, dimensions). `previous` holds the vectors being served, if any."""
    if items.has_vector.all() and len(items.has_vector):
        return items.supplied
    learned = learn_vectors(visits, items.text, items.id_ranks)
    if items.has_vector.any():
        return fill_in(items.supplied.copy(), items.has_vector, learned)
    if previous is not None and previous.shape[1] == LEARNED_DIMENSIONS:
        return align(learned, previous)
    return learned
