"""Turns scores into an ordered list."""

import numpy as np

from app.arrays import Floats, Ints

# Below this, logits lose the digits that the noise and the probabilities need.
LOWEST_TEMPERATURE = 1e-9


def best(scores: Floats, tie_ranks: Ints, count: int) -> Ints:
    """The positions of the highest scores, best first, with ties in the order of `tie_ranks`."""
    if count >= len(scores):
        return np.lexsort((tie_ranks, -scores))
    cut = np.partition(scores, -count)[-count]
    shortlist = np.flatnonzero(scores >= cut)
    if len(shortlist) > 2 * count:  # many tie for last place: keep only those that can win it
        places = np.where(scores[shortlist] > cut, -1, tie_ranks[shortlist])
        shortlist = shortlist[np.argpartition(places, count)[:count]]
    return shortlist[np.lexsort((tie_ranks[shortlist], -scores[shortlist]))[:count]]


def draw(
    scores: Floats, tie_ranks: Ints, count: int, temperature: float, seed: int | None
) -> tuple[Ints, Floats]:
    """Draw without replacement from softmax(score / temperature).

    Returns the positions drawn, and the probability that each had at its draw. Sorting logits plus
    Gumbel noise gives exactly that distribution, and a longer draw extends a shorter one.
    """
    if len(scores) == 0:
        return np.zeros(0, np.int64), np.zeros(0)
    logits = (scores.astype(np.float64) - scores.max()) / max(temperature, LOWEST_TEMPERATURE)
    noise = -np.log(np.random.default_rng(seed).standard_exponential(len(scores)))
    drawn = best(logits + noise, tie_ranks, count)

    drawn_logits, undrawn = logits[drawn], np.delete(logits, drawn)
    rest = -np.inf
    if len(undrawn):
        rest = undrawn.max() + np.log(np.exp(undrawn - undrawn.max()).sum())
    remaining = np.logaddexp.accumulate(np.append(rest, drawn_logits[::-1]))[:0:-1]
    return drawn, np.exp(drawn_logits - remaining)
