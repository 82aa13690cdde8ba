"""A visit's content: the weighted mean of its items' vectors, or zero if it is empty."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from app.arrays import Floats, Ints, batches, owners_of
from app.data.vectors import Vectors
from app.data.visits import Visits
from app.models.returns.histories import CONTENT_SCALE

CELLS_AT_ONCE = 2**22  # of visits times dimensions, which bounds the memory that long vectors take


@dataclass(frozen=True)
class Contents:
    """contents = shares @ vectors, which is never held whole."""

    shares: sparse.csr_array  # (visits, items opened) each item's share of its visit's weight
    vectors: Floats  # (items opened, dimensions)
    offsets: Ints  # (users + 1,) where each user's visits start

    @classmethod
    def of(cls, visits: Visits, item_vectors: Vectors) -> Self:
        is_opened = np.bincount(visits.items) > 0
        columns = (is_opened.cumsum(dtype=np.int32) - 1)[visits.items]
        shape = len(visits.starts), np.count_nonzero(is_opened)
        shares = sparse.csr_array((visits.weights, columns, visits.item_offsets), shape)
        shares.data = shares.data / np.repeat(shares.sum(axis=1), np.diff(visits.item_offsets))
        return cls(shares, item_vectors.take(np.flatnonzero(is_opened)), visits.offsets)

    def along(self, directions: Floats) -> Floats:  # (visits, directions)
        return self.shares @ (self.vectors @ directions)

    def sums(self) -> Floats:  # (users, dimensions)
        """The sum of a user's visits' contents, which points to their taste."""
        parts = self.shares.data, self.shares.indices, self.shares.indptr[self.offsets]
        return sparse.csr_array(parts, (len(self.offsets) - 1, len(self.vectors))) @ self.vectors

    def strengths(
        self,
        levels: Floats,  # (users, 2)
        user_vectors: Floats,  # (users, 2, dimensions)
    ) -> Floats:  # (visits, 2)
        """strength = level + content · vector / 4"""
        users = owners_of(self.offsets)
        products = np.zeros((len(users), 2))
        for part in batches(np.full(len(users), self.vectors.shape[1]), CELLS_AT_ONCE):
            contents = self.shares[part] @ self.vectors
            products[part] = np.einsum("vd,vcd->vc", contents, user_vectors[users[part]])
        return levels[users] + CONTENT_SCALE * products
