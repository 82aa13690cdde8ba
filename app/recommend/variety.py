"""Lists in which only so many items share a value."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Ints
from app.recommend.selection import best, logits_of, with_noise

FIRST_SHORTLIST = 100


@dataclass(frozen=True)
class Cap:
    labels: Ints  # (pairs, 2) of item and value, by item
    most: int

    def values_of(self, keys: Ints) -> list[list[int]]:
        starts, stops = np.searchsorted(self.labels[:, 0], [keys, keys + 1]).tolist()
        return [
            self.labels[start:stop, 1].tolist() for start, stop in zip(starts, stops, strict=True)
        ]


def best_varied(scores: Floats, tie_ranks: Ints, count: int, caps: list[Cap]) -> Ints:
    """Each place goes to the best item that breaks no cap."""
    scores, chosen, length = scores.copy(), list[int](), count + FIRST_SHORTLIST
    used = [Counter[int]() for _ in caps]
    while count and len(shortlist := best(scores, tie_ranks, length)):
        values = [cap.values_of(shortlist) for cap in caps]
        for key, *theirs in zip(shortlist.tolist(), *values, strict=True):
            tallies = list(zip(caps, used, theirs, strict=True))
            if all(tally[value] < cap.most for cap, tally, own in tallies for value in own):
                chosen.append(key)
                for _, tally, own in tallies:
                    tally.update(own)
            if len(chosen) == count:
                return np.array(chosen)
        # All that a full value rules out goes at once, or the loop might visit every item.
        scores[shortlist], length = -np.inf, 2 * length
        for cap, tally in zip(caps, used, strict=True):
            full = [value for value, uses in tally.items() if uses >= cap.most]
            scores[cap.labels[np.isin(cap.labels[:, 1], full), 0]] = -np.inf
    return np.array(chosen, np.int64)


def draw_varied(
    scores: Floats,
    tie_ranks: Ints,
    count: int,
    caps: list[Cap],
    temperature: float,
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    """As draw(), with each draw among the items that would break no cap."""
    logits = logits_of(scores, temperature)
    drawn = best_varied(with_noise(logits, rng), tie_ranks, count, caps)
    if len(drawn) == 0:
        return drawn, np.zeros(0)
    last_chances = np.full(len(scores), len(drawn) - 1)  # the last draw that each item was in
    last_chances[drawn] = np.arange(len(drawn))
    for cap in caps:
        filled_at, tally = np.full(cap.labels[:, 1].max(initial=0) + 1, len(drawn)), Counter[int]()
        for place, values in enumerate(cap.values_of(drawn)):
            tally.update(values)
            filled_at[[value for value in values if tally[value] == cap.most]] = place
        np.minimum.at(last_chances, cap.labels[:, 0], filled_at[cap.labels[:, 1]])
    leaving = np.full(len(drawn), -np.inf)
    np.logaddexp.at(leaving, last_chances, logits)
    return drawn, np.exp(logits[drawn] - np.logaddexp.accumulate(leaving[::-1])[::-1])
