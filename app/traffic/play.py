"""Lets a world's users visit and pick items."""

from dataclasses import dataclass

import numpy as np

from app.arrays import Floats, Ints, offsets_of, take_runs
from app.hawkes.histories import Histories
from app.hawkes.simulation import caused_visits, unprompted_visits
from app.traffic.worlds import World

ONE_ITEM_CHANCE, MOST_ITEMS = 0.8, 6


@dataclass(frozen=True)
class Traffic:
    """Visits, sorted by user and then time."""

    days: float
    users: Ints  # (visits,)
    times: Floats  # (visits,) days from the start
    item_offsets: Ints  # (visits + 1,)
    items: Ints
    contents: Floats  # (visits, dimensions)

    def histories(self) -> Histories:
        """The histories of the users who visited at all."""
        counts = np.unique_counts(self.users).counts
        horizons = np.full(len(counts), self.days)
        return Histories(offsets_of(counts), self.times, self.contents, horizons)


def pick_chances(world: World) -> Floats:  # (users, items)
    appeal = np.exp(world.attraction @ world.item_vectors.T)
    return appeal / appeal.sum(axis=1, keepdims=True)


def play(world: World, days: float, rng: np.random.Generator) -> Traffic:
    n_items = len(world.item_vectors)
    # Each user's cumulative chances fill one unit of a line, so one search serves every user.
    line = pick_chances(world).cumsum()
    generations = []
    users, times = unprompted_visits(world.models, days, rng)
    while True:
        sizes = rng.geometric(ONE_ITEM_CHANCE, len(users)).clip(max=MOST_ITEMS)
        pickers = np.repeat(users, sizes)
        picks = np.searchsorted(line, pickers + rng.random(len(pickers))) - pickers * n_items
        items = picks.clip(0, n_items - 1)
        totals = np.add.reduceat(world.item_vectors[items], offsets_of(sizes)[:-1])
        contents = totals / sizes[:, None]
        generations.append((users, times, sizes, items, contents))
        users, times = caused_visits(world.models, users, times, contents, rng)
        users, times = users[times < days], times[times < days]
        if len(users) == 0:
            break

    users, times, sizes, items, contents = map(np.concatenate, zip(*generations, strict=True))
    order = np.lexsort((times, users))
    positions, item_offsets = take_runs(offsets_of(sizes), order)
    contents = contents[order].astype(np.float32)
    return Traffic(days, users[order], times[order], item_offsets, items[positions], contents)


def days_for(world: World, visits: float) -> float:
    """How long the world must run for its users to make this many visits on average."""
    users = np.arange(len(world.tastes))
    strengths = world.models.strengths(users, pick_chances(world) @ world.item_vectors)
    return float(visits / (world.models.base_rates / (1 - strengths.sum(axis=1))).mean())
