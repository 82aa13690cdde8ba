"""Likeness by what callers have said of items. It needs no fit, so a new item has it at once."""

import numpy as np

from app.arrays import Floats, Ints
from app.data.catalogue import Catalogue

LEAST_JUDGED_ITEMS, MOST_JUDGED_PAIRS = 100, 5_000
FULL_TRUST_DEVIATIONS, LEAST_TRUST, LUCKY_STANDARD_ERRORS = 0.3, 0.05, 3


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


def trust_in_vectors(catalogue: Catalogue, items: Ints, neighbours: Ints) -> float:
    """From 1 if these pairs, which people open together, are closer than chance, to about 0."""
    is_given = catalogue.vectors.supplied.is_given
    pairs = np.flatnonzero(is_given[items] & is_given[neighbours])
    if len(np.unique(items[pairs])) < LEAST_JUDGED_ITEMS:
        return 1.0
    pairs = pairs[:: 1 + len(pairs) // MOST_JUDGED_PAIRS]
    ones, others = (catalogue.vectors.take(keys[pairs]) for keys in (items, neighbours))
    by_chance = np.vecdot(ones, np.random.default_rng(0).permutation(others))
    deviations = (np.vecdot(ones, others).mean() - by_chance.mean()) / (by_chance.std() or 1)
    deviations -= LUCKY_STANDARD_ERRORS / np.sqrt(len(pairs))
    return float(np.clip(deviations / FULL_TRUST_DEVIATIONS, LEAST_TRUST, 1))
