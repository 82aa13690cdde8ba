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
from app.data.vectors import NO_ROW
from app.models.corpus import Corpus
from app.models.interface import Model, Models
from app.models.neighbours.content import by_text, supplied_direction, trust_in_vectors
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

    def familiarity(self, items: Ints) -> Floats:
        """From 0 with no users, towards 1."""
        return self._familiarity.take(items, mode="clip")

    @cached_property
    def _familiarity(self) -> Floats:
        """By key. The last stands for all later ones."""
        shares = np.zeros(self.keys.max(initial=0) + 2, np.float32)
        shares[self.keys] = self.audiences / (self.audiences + AUDIENCE_PRIOR)
        return shares

    def co_opening(self, items: Ints, n_items: int, among: Ints | None = None) -> Floats:
        """The sum of cosines with these different items, of all items or of some."""
        rows = self.keys.searchsorted(items[self.familiarity(items) > 0])
        places, _ = take_runs(self.offsets, rows)
        sums = np.zeros(n_items, np.float32)
        np.add.at(sums, self.neighbours[places], self.cosines[places].astype(np.float32))
        return sums if among is None else sums[among]

    def by_content(self, catalogue: Catalogue, items: Ints, among: Ints | None = None) -> Floats:
        """Likewise, by text and vectors. Embeddings' cosines are seldom near 0, so are centred."""
        weights, vectors = np.ones(len(items), np.float32), catalogue.vectors
        cosines = by_text(catalogue, items, weights, among)
        if (direction := supplied_direction(catalogue, items, self.vector_trust * weights)).any():
            cosines += vectors.products(direction, among) - vectors.mean @ direction
        return cosines

    def likeness(self, catalogue: Catalogue, items: Ints, among: Ints | None = None) -> Floats:
        """The equation above, summed over these different items."""
        vectors, known = catalogue.vectors, self.familiarity(items)
        has_vector = vectors.supplied.rows[items] != NO_ROW

        def by_both(weights: Floats, of_vectors: Floats) -> Floats:
            cosines = by_text(catalogue, items, weights * (1 - of_vectors), among)
            if (direction := supplied_direction(catalogue, items, weights * of_vectors)).any():
                cosines += vectors.products(direction, among)
            return cosines

        trust = self.vector_trust * has_vector
        while_unknown, once_known = by_both(1 - known, trust), by_both(known, trust / 2)
        learned = vectors.products(vectors.take(items[~has_vector]).sum(axis=0), among)
        familiarity = self.familiarity(np.arange(len(catalogue)) if among is None else among)
        content = while_unknown + CONTENT_WEIGHT * familiarity * once_known
        return self.co_opening(items, len(catalogue), among) + content + LEARNED_WEIGHT * learned
