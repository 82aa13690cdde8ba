"""More like this:  likeness = cosine of co-opening + cosine of content · its weight

While little is known of an item, its content is all there is to go by. Once it has an audience,
content counts for half, and less for a neighbour whom few have opened.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from app.arrays import Floats, Ints, take_runs
from app.data.catalogue import NEVER, Catalogue
from app.data.users import UserState
from app.models.corpus import Corpus
from app.models.interface import Model, Models
from app.models.neighbours.content import by_supplied_vectors, by_text, trust_in_vectors
from app.models.neighbours.counting import liked_matrix, nearest

AUDIENCE_PRIOR = 5  # users, at which an item is half known
CONTENT_WEIGHT = 0.5
LEARNED_WEIGHT = 0.02  # learned vectors only order the items that nothing else tells apart
# This share of the known items had been created by the time that the catalogue counts as settled.
SETTLED_SHARE = 0.9


def _none() -> Ints:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Neighbours(Model):
    """With its defaults it goes by content alone."""

    NAME, FORMAT = "neighbours", 1

    keys: Ints = field(default_factory=_none)  # of the items with events, ascending
    audiences: Ints = field(default_factory=_none)  # users of each
    offsets: Ints = field(default_factory=lambda: np.zeros(1, np.int64))  # (keys + 1,)
    neighbours: Ints = field(default_factory=_none)  # keys
    cosines: Floats = field(default_factory=lambda: np.zeros(0))
    vector_trust: float = 1.0  # supplied vectors count as far as they agree with co-opening
    settled_at: int = NEVER  # an unopened item from before then is unwanted, and not new

    @classmethod
    def fit(cls, corpus: Corpus, models: Models) -> Self:
        liked = liked_matrix(corpus.shared_log, len(corpus.catalogue))
        keys, audiences = np.unique(liked.indices, return_counts=True)
        offsets, places, cosines = nearest(liked[:, keys])
        is_linked, neighbours = np.diff(offsets) > 0, keys[places]
        closest = neighbours[offsets[:-1][is_linked]]
        created = np.sort(corpus.catalogue.created_at[keys[audiences >= AUDIENCE_PRIOR]])
        return cls(
            keys=keys,
            audiences=audiences,
            offsets=offsets,
            neighbours=neighbours,
            cosines=cosines,
            vector_trust=trust_in_vectors(corpus.catalogue, keys[is_linked], closest),
            settled_at=int(created[int(SETTLED_SHARE * len(created))]) if len(created) else NEVER,
        )

    def scores(self, user: UserState, catalogue: Catalogue, models: Models) -> Floats | None:
        """The mean likeness to what they have opened."""
        items = user.history.seen[user.history.seen < len(catalogue)]
        return self.likeness(catalogue, items) / len(items) if len(items) else None

    def familiarity(self, n_items: int) -> Floats:  # (items,) from 0 with no users, towards 1
        shares = np.zeros(n_items, np.float32)
        shares[self.keys] = self._familiarity
        return shares

    @cached_property
    def _familiarity(self) -> Floats:
        return self.audiences / (self.audiences + AUDIENCE_PRIOR)

    def co_opening(self, items: Ints, n_items: int) -> Floats:  # (all items,)
        """The sum of each item's cosines with these."""
        _, rows, _ = np.intersect1d(self.keys, items, assume_unique=True, return_indices=True)
        places, _ = take_runs(self.offsets, rows)
        sums = np.bincount(self.neighbours[places], self.cosines[places], n_items)
        return sums.astype(np.float32)

    def by_content(self, catalogue: Catalogue, items: Ints) -> Floats:
        """Likewise, by text and vectors. Embeddings' cosines are seldom near 0, so are centred."""
        weights = np.ones(len(items), np.float32)
        cosines = by_supplied_vectors(catalogue, items, self.vector_trust * weights)
        return by_text(catalogue, items, weights) + cosines - cosines.mean(dtype=np.float32)

    def likeness(self, catalogue: Catalogue, items: Ints) -> Floats:  # (all items,)
        """The equation above, summed over these different items."""
        familiarity, vectors = self.familiarity(len(catalogue)), catalogue.vectors
        known, has_vector = familiarity[items], vectors.supplied.is_given[items]

        def by_both(weights: Floats, of_vectors: Floats) -> Floats:
            by_vectors = by_supplied_vectors(catalogue, items, weights * of_vectors)
            return by_vectors + by_text(catalogue, items, weights * (1 - of_vectors))

        trust = self.vector_trust * has_vector
        while_unknown, once_known = by_both(1 - known, trust), by_both(known, trust / 2)
        learned = vectors.products(vectors.take(items[~has_vector]).sum(axis=0))
        content = while_unknown + CONTENT_WEIGHT * familiarity * once_known
        return self.co_opening(items, len(catalogue)) + content + LEARNED_WEIGHT * learned
