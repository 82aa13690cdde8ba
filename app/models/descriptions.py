"""What callers have said about some items, as features."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from app.arrays import Bools, Floats, Ints, unit
from app.data.catalogue import Catalogue
from app.data.vectors import Vectors
from app.models.factorise import leading_directions

CONTENT_DIMENSIONS = 32  # from the supplied vectors, and as many from the text
MOST_VECTORS_SAMPLED = 20_000


@dataclass(frozen=True)
class Descriptions:
    """Arrays have a row for each of the keys."""

    keys: Ints  # ascending
    id_ranks: Ints
    text: sparse.csr_array  # (keys, terms)
    has_vector: Bools
    supplied: Vectors  # of the whole catalogue

    @classmethod
    def of(cls, catalogue: Catalogue, keys: Ints) -> Self:
        return cls(
            keys=keys,
            id_ranks=np.argsort(np.argsort(catalogue.id_ranks[keys])),
            text=catalogue.terms.features(keys),
            has_vector=catalogue.vectors.supplied.is_given[keys],
            supplied=Vectors(catalogue.vectors.supplied),
        )

    def __len__(self) -> int:
        return len(self.keys)

    def contents(self) -> Floats:  # (keys, dimensions) unit length or zero
        """Short vectors that owe nothing to the log, so that replaying it shows their worth."""
        parts = [np.zeros((len(self), 0), np.float32)]
        if self.has_vector.any():
            parts.append(self._from_vectors())
        if self.text.nnz:
            terms = self.text.T.astype(np.float32).tocsr()
            directions, energies = leading_directions(terms, CONTENT_DIMENSIONS, self.id_ranks)
            parts.append(directions * np.sqrt(energies, dtype=np.float32))
        return unit(np.hstack(parts))

    def _from_vectors(self) -> Floats:
        """Their principal components."""
        keys = self.keys[self.has_vector]
        sample = self.supplied.take(keys[:: 1 + len(keys) // MOST_VECTORS_SAMPLED])
        mean = sample.mean(axis=0)
        directions, _ = leading_directions(sample - mean, CONTENT_DIMENSIONS)
        components = self.supplied.project(directions)[self.keys] - mean @ directions
        return unit(components) * self.has_vector[:, None]
