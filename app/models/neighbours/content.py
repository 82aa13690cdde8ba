"""Likeness by what callers have said of items. It needs no fit, so a new item has it at once."""

import numpy as np

from app.arrays import Floats, Ints
from app.data.catalogue import Catalogue
from app.data.vectors import NO_ROW

LEAST_JUDGED_ITEMS, MOST_JUDGED_PAIRS = 100, 5_000
FULL_TRUST_DEVIATIONS, LEAST_TRUST, LUCKY_STANDARD_ERRORS = 0.3, 0.05, 3


def by_text(catalogue: Catalogue, items: Ints, weights: Floats, among: Ints | None) -> Floats:
    """The weighted sum of cosines with these, in title words and categories, of all or some."""
    features = catalogue.terms.by_key
    cosines = np.zeros(len(catalogue) if among is None else len(among), np.float32)
    has_row = items < features.shape[0]
    if features.nnz and weights.any():
        terms = weights[has_row] @ features[items[has_row]]
        if among is None:
            cosines[: features.shape[0]] = features @ terms
        else:
            cosines[among < features.shape[0]] = features[among[among < features.shape[0]]] @ terms
    return cosines


def supplied_direction(catalogue: Catalogue, items: Ints, weights: Floats) -> Floats:
    """The weighted sum of those of their vectors that were supplied."""
    is_given = catalogue.vectors.supplied.rows[items] != NO_ROW
    return weights[is_given] @ catalogue.vectors.take(items[is_given])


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
