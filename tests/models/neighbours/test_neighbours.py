import numpy as np
from scipy import sparse

from app.models.neighbours import counting


def test_neighbours_are_the_largest_cosines_of_a_dense_count(monkeypatch):
    monkeypatch.setattr(counting, "BLOCK_PAIRS", 500)
    monkeypatch.setattr(counting, "NEIGHBOURS_KEPT", 5)
    liked = (np.random.default_rng(0).random((60, 30)) < 0.25).astype("f")
    shared = liked.T @ (liked / liked.sum(axis=1, keepdims=True) ** 0.25)
    expected = shared / (np.sqrt(np.outer(shared.diagonal(), shared.diagonal())) + 3)
    np.fill_diagonal(expected, 0)

    offsets, neighbours, cosines = counting.nearest(sparse.csr_array(liked))
    assert offsets.tolist() == list(range(0, 155, 5))
    np.testing.assert_allclose(cosines.reshape(30, 5), -np.sort(-expected)[:, :5], atol=1e-3)
    np.testing.assert_allclose(expected[np.arange(30).repeat(5), neighbours], cosines, atol=1e-3)
