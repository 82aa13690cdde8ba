"""The leading directions of a large matrix."""

from typing import Any

import numpy as np

from app.arrays import Floats

POWER_STEPS = 6


def leading_directions(
    matrix: Any,  # (rows, columns) float32, dense or sparse
    count: int,
    column_ranks: Any = slice(None),  # a fixed order for the columns, so theirs does not matter
) -> tuple[Floats, Floats]:  # (columns, at most count) orthonormal; their squared singular values
    """Randomised subspace iteration (Halko, Martinsson and Tropp, 2011)."""
    n_columns = matrix.shape[1]
    shape = n_columns, min(count + 16, n_columns)
    basis = np.random.default_rng(0).standard_normal(shape, np.float32)[column_ranks]
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    projected = matrix @ basis
    energies, rotation = np.linalg.eigh((projected.T @ projected).astype(np.float64))
    leading = np.argsort(-energies)[:count]
    return basis @ rotation[:, leading].astype(np.float32), energies[leading].clip(min=0)
