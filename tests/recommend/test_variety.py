from collections import Counter

import numpy as np
import pytest

from app.recommend.variety import Cap, best_varied, draw_varied


@pytest.mark.parametrize("seed", range(20))
def test_caps_give_what_a_plain_walk_down_the_scores_does(seed):
    rng = np.random.default_rng(seed)
    scores = np.where(rng.random(900) < 0.1, -np.inf, rng.integers(50, size=900))
    values = [
        [rng.choice(size, rng.choice(3, p=[0.002, 0.7, 0.298]), False) for _ in scores]
        for size in (3, 40)
    ]
    caps = [
        Cap(np.array([(key, value) for key, own in enumerate(part) for value in own]), most)
        for part, most in zip(values, (4, 1), strict=True)
    ]
    expected = []
    for key in np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]:
        uses = [Counter(v for one in [*expected, key] for v in part[one]) for part in values]
        if all(
            max(use.values(), default=0) <= cap.most for use, cap in zip(uses, caps, strict=True)
        ):
            expected.append(key)
    assert best_varied(scores, np.arange(900), 12, caps).tolist() == expected[:12]


def test_a_draw_under_a_cap_has_the_probabilities_that_it_states():
    scores, rng = np.log([4.0, 3, 2, 1]), np.random.default_rng(0)
    cap, stated, seen = Cap(np.array([[0, 0], [1, 0]]), 1), {}, Counter()
    for _ in range(3_000):
        keys, probabilities = draw_varied(scores, np.arange(4), 2, [cap], 1, rng)
        stated[tuple(keys)] = probabilities.prod()
        seen[tuple(keys)] += 1 / 3_000
    assert stated[0, 2] == pytest.approx(0.4 * 2 / 3)
    assert stated == pytest.approx(dict(seen), abs=0.02)
