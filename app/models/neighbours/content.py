"""Likeness by what callers have said of items. It needs no fit, so a new item has it at once."""

import numpy as np

from app.arrays import Floats, Ints
from app.data.catalogue import Catalogue


def by_text(catalogue: Catalogue, items: Ints, weights: Floats) -> Floats:  # (all items,)
    """The weighted sum of each item's cosines with these, in title words and categories."""
    features, cosines = catalogue.terms.by_key, np.zeros(len(catalogue), np.float32)
    has_row = items < features.shape[0]
    if features.nnz:
        cosines[: features.shape[0]] = features @ (weights[has_row] @ features[items[has_row]])
    return cosines


def by_supplied_vectors(catalogue: Catalogue, items: Ints, weights: Floats) -> Floats:
    """Likewise, for those of the items whose vector was supplied."""
    vectors, is_given = catalogue.vectors, catalogue.vectors.supplied.is_given[items]
    if not is_given.any():
        return np.zeros(len(catalogue), np.float32)
    return vectors.products(weights[is_given] @ vectors.take(items[is_given]))


def by_content(catalogue: Catalogue, items: Ints, weights: Floats) -> Floats:
    """By text and vectors. Embeddings' cosines are seldom near 0, so their mean is taken off."""
    cosines = by_supplied_vectors(catalogue, items, weights)
    return by_text(catalogue, items, weights) + cosines - cosines.mean(dtype=np.float32)
