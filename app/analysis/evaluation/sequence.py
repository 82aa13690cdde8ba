"""How often the next event's item is near the top, given everything that came before it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.arrays import Bools, Floats, Ints
from app.data.openings import Openings, sample_events

CUTOFFS = (1, 3, 5, 10, 20)

EventScorer = Callable[[int], Floats]  # every item's score, from an event's place in the openings


@dataclass(frozen=True)
class Targets:
    events: Ints
    users: Ints
    kinds: dict[str, Bools]

    def hit_rate(self, ranks: Ints, cutoff: int, kind: str = "all") -> float:
        """Averaged over users, so that the busiest do not decide it."""
        by_user = self.user_hit_rates(ranks, cutoff, kind)
        return float(by_user.mean()) if len(by_user) else float("nan")

    def user_hit_rates(self, ranks: Ints, cutoff: int, kind: str = "all") -> Floats:
        chosen = self.kinds[kind]
        _, users, counts = np.unique(self.users[chosen], return_inverse=True, return_counts=True)
        return np.bincount(users, ranks[chosen] < cutoff, len(counts)) / counts


def choose_targets(openings: Openings, eligible: Bools, most: int = 8_000) -> Targets:
    """Only events with an earlier one of the same user are asked about."""
    has_history = np.arange(len(openings)) > openings.offsets[openings.users]
    events = sample_events(openings, eligible & has_history, most)
    kinds = {
        "all": np.ones(len(events), bool),
        "non-continuation": openings.items[events] != openings.items[events - 1],
        "novel": openings.is_first[events],
    }
    return Targets(events, openings.users[events], kinds)


def ranks_of(scorer: EventScorer, openings: Openings, events: Ints, id_ranks: Ints) -> Ints:
    """Each event's item's place in its list, from 0."""
    ranks = np.zeros(len(events), np.int64)
    for row, (event, item) in enumerate(zip(events.tolist(), openings.items[events], strict=True)):
        scores = scorer(event)
        ties = np.count_nonzero(id_ranks[scores == scores[item]] < id_ranks[item])
        ranks[row] = np.count_nonzero(scores > scores[item]) + ties
    return ranks
