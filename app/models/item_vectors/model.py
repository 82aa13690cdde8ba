"""Places every item in use in one space, and scores items by their likeness to a history."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.arrays import Floats, Ints, unit
from app.data.catalogue import Catalogue
from app.data.sessions import labels_of
from app.data.users import UserState
from app.data.vectors import LearnedVectors, Vectors
from app.models.corpus import Corpus
from app.models.interface import Model, Models
from app.models.item_vectors.learn import LEARNED_DIMENSIONS, align, learn_vectors, regression_basis
from app.models.item_vectors.topics import SAMPLE, topic_centres


@dataclass(frozen=True)
class ItemVectors(Model):
    NAME, FORMAT = "item_vectors", 1

    learned: LearnedVectors  # supplied ones are the catalogue's, and are not stored again
    topic_centres: Floats  # (topics, dimensions) for the items that have no category

    @classmethod
    def fit(cls, corpus: Corpus, models: Models) -> Self:
        previous = models.get(cls)
        learned = _learn(corpus, previous.learned if previous else None)
        catalogue = corpus.catalogue
        by_id = corpus.items.keys[np.argsort(corpus.items.id_ranks)]
        uncategorised = by_id[catalogue.first_categories[by_id] < 0]
        sample = uncategorised[:: 1 + len(uncategorised) // SAMPLE]
        vectors = Vectors(catalogue.vectors.supplied, learned)
        return cls(learned, topic_centres(vectors.take(sample)))

    def attach(self, catalogue: Catalogue) -> Catalogue:
        return catalogue.with_learned_vectors(self.learned)

    def scores(self, user: UserState, catalogue: Catalogue, models: Models) -> Floats | None:
        """Each item's cosine with the mean of those opened."""
        vectors, keys = catalogue.vectors, user.history.openings.items
        mean = unit(vectors.take(keys[keys < len(vectors)]).sum(axis=0))
        return vectors.products(mean) if mean.any() else None


def session_labels(item_keys: Ints, catalogue: Catalogue, models: Models) -> Ints:
    """What each of these items counts for in a content session."""
    model = models.get(ItemVectors)
    categories = catalogue.first_categories[item_keys]
    if model is None or len(model.topic_centres) == 0:
        return labels_of(categories, np.zeros((len(item_keys), 0)))
    return labels_of(categories, catalogue.vectors.take(item_keys) @ model.topic_centres.T)


def _learn(corpus: Corpus, previous: LearnedVectors | None) -> LearnedVectors:
    items = corpus.items
    is_any_supplied = corpus.catalogue.vectors.supplied.is_given.any()
    if is_any_supplied and items.has_vector.all():
        return LearnedVectors(coordinates=np.zeros((0, items.supplied.dimensions), np.float16))

    visits = corpus.shared_log.visits.renumbered(items.keys)
    coordinates = learn_vectors(visits, items.text, items.id_ranks)
    basis = LearnedVectors().basis
    if is_any_supplied:
        supplied = items.supplied.take(items.keys[items.has_vector])
        basis = regression_basis(coordinates[items.has_vector], supplied)
    elif previous and previous.coordinates.shape[1] == previous.dimensions == LEARNED_DIMENSIONS:
        _, rows, earlier_rows = np.intersect1d(items.keys, previous.keys, return_indices=True)
        coordinates = coordinates @ align(coordinates[rows], previous.take(earlier_rows))
    is_kept = coordinates.any(axis=1) & ~items.has_vector
    # Half precision is far finer than what a log can tell of an item.
    return LearnedVectors(items.keys[is_kept], coordinates[is_kept].astype(np.float16), basis)
