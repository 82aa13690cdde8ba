"""Turns scores into an ordered list. An item that must not be listed has a score of -inf."""

import numpy as np

from app.arrays import Floats, Ints

# Below this, logits lose the digits that the noise and the probabilities need.
LOWEST_TEMPERATURE = 1e-9


def best(scores: Floats, tie_ranks: Ints, count: int) -> Ints:
    """The positions of the highest scores, best first, with ties in the order of `tie_ranks`."""
    # The best of a sample cannot beat the best of all, and finding them is much cheaper.
    sample = scores[:: max(int((len(scores) / (8 * count or 1)) ** 0.5), 1)]
    cut = np.partition(sample, -count)[-count] if 0 < count < len(sample) else -np.inf
    shortlist = np.flatnonzero(scores >= cut if cut > -np.inf else scores > cut)
    shortlisted = scores[shortlist]
    if len(shortlist) > 2 * count > 0:  # keep only those that can win last place, however many tie
        cut = np.partition(shortlisted, -count)[-count]
        shortlist = shortlist[shortlisted >= cut]
        if len(shortlist) > count:
            places = np.where(scores[shortlist] > cut, -1, tie_ranks[shortlist])
            shortlist = shortlist[np.argpartition(places, count)[:count]]
    return shortlist[np.lexsort((tie_ranks[shortlist], -scores[shortlist]))[:count]]


def logits_of(scores: Floats, temperature: float) -> Floats:
    top = scores.max(initial=-np.inf)
    logits = np.subtract(scores, top if top > -np.inf else 0, dtype=np.float64)
    logits *= 1 / max(temperature, LOWEST_TEMPERATURE)
    return logits


def with_noise(logits: Floats, rng: np.random.Generator) -> Floats:
    noisy = rng.standard_exponential(len(logits))
    return np.subtract(logits, np.log(noisy, out=noisy), out=noisy)


def draw(
    scores: Floats, tie_ranks: Ints, count: int, temperature: float, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Draw without replacement from softmax(score / temperature).

    Returns the positions drawn, and the probability that each had at its draw. Sorting logits plus
    Gumbel noise gives exactly that distribution, and a longer draw extends a shorter one.
    """
    logits = logits_of(scores, temperature)
    drawn = best(with_noise(logits, rng), tie_ranks, count)
    if len(drawn) == 0:
        return drawn, np.zeros(0)

    drawn_logits = logits[drawn]
    logits[drawn] = -np.inf
    rest = logits.max()
    if rest > -np.inf:
        rest += np.log(np.exp(np.subtract(logits, rest, out=logits), out=logits).sum())
    remaining = np.logaddexp.accumulate(np.concatenate([[rest], drawn_logits[::-1]]))[:0:-1]
    return drawn, np.exp(drawn_logits - remaining)
