from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import chisquare

from app.recommend.selection import best, draw


@given(
    st.lists(st.sampled_from([-np.inf, 0, 1, 2, 3]), max_size=400), st.integers(1, 12), st.randoms()
)
def test_the_best_are_those_of_a_full_sort(scores, count, random):
    ranks = random.sample(range(len(scores)), len(scores))
    listed = [i for i, score in enumerate(scores) if score >= 0]
    expected = sorted(listed, key=lambda i: (-scores[i], ranks[i]))[:count]
    assert best(np.array(scores, float), np.array(ranks, int), count).tolist() == expected


def test_draws_follow_the_softmax_without_replacement():
    scores = np.array([0.9, 0.5, 0.1, -0.2])
    shares = softmax(scores / 0.5)
    counts = Counter()
    for seed in range(4_000):
        (first, second), probabilities = draw(
            scores, np.arange(4), 2, 0.5, np.random.default_rng(seed)
        )
        counts[first, second] += 1
        expected = [shares[first], shares[second] / (1 - shares[first])]
        assert probabilities == pytest.approx(expected)
    pairs = list(permutations(range(4), 2))
    expected = [4_000 * shares[a] * shares[b] / (1 - shares[a]) for a, b in pairs]
    assert chisquare([counts[pair] for pair in pairs], expected).pvalue > 0.01


@pytest.mark.parametrize(
    ("temperature", "expected"), [(1e-320, [1, 1, 1]), (1e300, [1 / 3, 1 / 2, 1])]
)
def test_extreme_temperatures_give_exact_probabilities(temperature, expected):
    _, probabilities = draw(
        np.array([0.1, 0.9, -0.4]), np.arange(3), 3, temperature, np.random.default_rng(0)
    )
    assert probabilities == pytest.approx(expected)
