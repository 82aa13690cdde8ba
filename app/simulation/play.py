"""Lets a world's users visit and pick items."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from app import times
from app.arrays import Floats, Ints, offsets_of, sum_runs, take_runs
from app.data.events import UNTYPED
from app.data.visits import Visits
from app.models.returns.histories import Histories
from app.simulation.hawkes import caused_visits, unprompted_visits
from app.simulation.worlds import World

ONE_ITEM_PROBABILITY, MOST_ITEMS = 0.8, 6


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

    def visits(self) -> Visits:
        """As the worker would read them, had they been posted as arrivals from 1970 on."""
        (keys, counts), starts = np.unique_counts(self.users), (self.times * times.DAY).astype(int)
        item_times = starts.repeat(np.diff(self.item_offsets))
        return Visits(
            user_keys=keys,
            offsets=offsets_of(counts),
            starts=starts,
            ends=starts.copy(),
            posted=np.ones(len(starts), bool),
            item_offsets=self.item_offsets,
            items=self.items,
            item_times=item_times,
            types=np.full(len(self.items), UNTYPED, np.uint32),
            weights=np.ones(len(self.items), np.float32),
        )


class Player:
    """Runs a world forward in steps, between which what its users are offered may change."""

    def __init__(self, world: World, days: float, rng: np.random.Generator) -> None:
        self._world, self._rng = world, rng
        self._users, self._times = unprompted_visits(
            world.models, days, rng
        )  # visits still to come

    def advance(self, until: float, offers: Ints | None = None) -> Traffic:
        """The visits up to a day. Users pick from their offers (users, items), or from all."""
        world, rng = self._world, self._rng
        # Each user's cumulative probabilities fill one unit of a line, so one search serves all.
        probabilities = pick_probabilities(world, offers)
        line, width = probabilities.cumsum(), probabilities.shape[1]
        generations: list[tuple[Ints, Floats, Ints, Ints, Floats]] = []
        while (due := self._times < until).any() or not generations:
            users, days = self._users[due], self._times[due]
            sizes = rng.geometric(ONE_ITEM_PROBABILITY, len(users)).clip(max=MOST_ITEMS)
            pickers = np.repeat(users, sizes)
            picks = np.searchsorted(line, pickers + rng.random(len(pickers))) - pickers * width
            picks = picks.clip(0, width - 1)
            items = picks if offers is None else offers[pickers, picks]
            if world.distraction:
                instead = world.distraction(pickers, np.repeat(days, sizes), rng)
                items = np.where(instead >= 0, instead, items)
            contents = sum_runs(world.item_vectors[items], offsets_of(sizes)) / sizes[:, None]
            generations.append((users, days, sizes, items, contents))
            caused = caused_visits(
                world.models, users, days, world.models.strengths(users, contents), rng
            )
            self._users = np.concatenate([self._users[~due], caused[0]])
            self._times = np.concatenate([self._times[~due], caused[1]])

        users, days, sizes, items, contents = map(np.concatenate, zip(*generations, strict=True))
        order = np.lexsort((days, users))
        positions, item_offsets = take_runs(offsets_of(sizes), order)
        contents = contents[order].astype(np.float32)
        return Traffic(until, users[order], days[order], item_offsets, items[positions], contents)


def pick_probabilities(
    world: World, offers: Ints | None = None
) -> Floats:  # (users, items or offers)
    if offers is None:
        return softmax(world.attraction @ world.item_vectors.T, axis=1)
    return softmax(np.einsum("ud,uod->uo", world.attraction, world.item_vectors[offers]), axis=1)


def play(world: World, days: float, rng: np.random.Generator) -> Traffic:
    return Player(world, days, rng).advance(days)


def days_for(world: World, visits: float) -> float:
    """How long the world must run for its users to make this many visits on average."""
    users = np.arange(len(world.tastes))
    strengths = world.models.strengths(users, pick_probabilities(world) @ world.item_vectors)
    return float(visits / (world.models.base_rates / (1 - strengths.sum(axis=1))).mean())
