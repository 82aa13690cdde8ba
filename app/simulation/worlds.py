"""Catalogues and users whose true impulse and utility are known."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from app.arrays import Floats, Ints, offsets_of, unit
from app.models.returns.histories import CONTENT_SCALE, PAPER_LEVEL, ReturnModels

TOPICS = 10
NOISE = 0.1  # per coordinate
BASE_RATE, DECAYS = 0.3, (4.0, 1.0)  # per day

WORLDS = {
    "paper": "impulse and utility are two different topics, and items are picked at random",
    "bait": "impulse lies on five topics and utility on the other five; both attract",
    "opposed": "impulse alone attracts, and utility points away from it",
    "unrelated": "impulse and utility are drawn independently; both attract",
    "null": "users have tastes, but content has no effect on when they return",
    "drift": "as null, but most of each month's visits go to a passing interest",
    "classroom": "as null, but classes of 30 mostly read their two books of the week",
}
MONTH_DAYS, PASSING_SHARE = 30, 0.6
CLASS_SIZE, COPIED_SHARE, BOOKS_OF_THE_WEEK = 30, 0.6, 2
WEEKS = 520  # after which the books repeat


@dataclass(frozen=True)
class World:
    item_vectors: Floats  # (items, dimensions)
    tastes: Floats  # (users, 2, dimensions) the true impulse and utility
    attraction: Floats  # (users, dimensions) an item is picked in proportion to exp(this · item)
    models: ReturnModels  # when they come back
    # Given users and times, the item that takes the place of each one's own pick, or -1.
    distraction: Callable[[Ints, Floats, np.random.Generator], Ints] | None = None
    groups: Ints | None = None  # (users,)
    item_topics: Ints | None = None

    def utility(self, users: Ints, contents: Floats) -> Floats:
        """The true utility strength of each of these visits, from 0 to 1/2."""
        return PAPER_LEVEL + CONTENT_SCALE * (contents * self.tastes[users, 1]).sum(axis=1)

    def list_utility(self, users: Ints, lists: Ints) -> Floats:  # lists: (users, length) items
        """The paper's score of each list."""
        return self.utility(users, self.item_vectors[lists].mean(axis=1))

    def score(self, directions: Floats, users: Ints | None = None) -> float:
        """The mean score of the top 10 items along each user's direction."""
        users = np.arange(len(directions)) if users is None else users
        lists = np.argsort(-directions @ self.item_vectors.T, axis=1)[:, :10]
        return float(self.list_utility(users, lists).mean())


def topic_vectors(rng: np.random.Generator) -> Floats:  # (topics, dimensions), orthonormal
    return np.linalg.qr(rng.normal(size=(TOPICS, TOPICS)))[0]


def near(centres: Floats, rng: np.random.Generator) -> Floats:
    return unit(centres + rng.normal(0, NOISE, centres.shape))


def paper_world(
    item_vectors: Floats, tastes: Floats, decays: tuple[float, float] = DECAYS
) -> World:
    """Users with the paper's rates, who pick items at random."""
    n_users = len(tastes)
    rates, levels = np.full(n_users, BASE_RATE), np.full((n_users, 2), PAPER_LEVEL)
    models = ReturnModels(rates, np.tile(decays, (n_users, 1)), levels, tastes)
    return World(item_vectors, tastes, np.zeros_like(tastes[:, 0]), models)


def make_world(name: str, n_users: int, n_items: int, rng: np.random.Generator) -> World:
    if name == "classroom":
        return in_classes(make_world("null", n_users, n_items, rng), rng)
    topics = topic_vectors(rng)
    item_topics = rng.integers(TOPICS, size=n_items)
    items = near(topics[item_topics], rng)
    if name == "paper":
        pairs = rng.random((n_users, TOPICS)).argsort(axis=1)[:, :2]
        return paper_world(items, topics[pairs])

    def mix_of(chosen: Floats) -> Floats:
        return near(unit(rng.dirichlet(np.full(len(chosen), 0.5), n_users) @ chosen), rng)

    impulse, utility = mix_of(topics), mix_of(topics)
    if name == "bait":
        impulse, utility = mix_of(topics[: TOPICS // 2]), mix_of(topics[TOPICS // 2 :])
    elif name == "opposed":
        utility = unit(utility - impulse)
    elif name in ("null", "drift"):
        utility = impulse
    elif name != "unrelated":
        raise ValueError(f"unknown world {name!r}: choose from {', '.join(WORLDS)}")

    tastes = np.stack([impulse, utility], axis=1)
    rates = rng.lognormal(np.log([BASE_RATE, *DECAYS]), 0.25, (n_users, 3))
    levels, effects = np.full((n_users, 2), PAPER_LEVEL), tastes
    if name in ("null", "drift"):
        levels, effects = rng.uniform(0.2, 0.45, (n_users, 2)), np.zeros_like(tastes)
    attraction = 6 * impulse if name == "opposed" else 3 * (impulse + utility)
    models = ReturnModels(rates[:, 0], rates[:, 1:], levels, effects)
    if name != "drift":
        return World(items, tastes, attraction, models, item_topics=item_topics)
    interests = rng.choice(item_topics, (n_users, 120))  # by month, repeating after ten years

    def passing_interest(users: Ints, days: Floats, rng: np.random.Generator) -> Ints:
        topic = interests[users, (days // MONTH_DAYS).astype(np.int64) % interests.shape[1]]
        return np.where(
            rng.random(len(users)) < PASSING_SHARE, item_on(topic, item_topics, rng), -1
        )

    return World(items, tastes, attraction, models, passing_interest)


def item_on(topics: Ints, item_topics: Ints, rng: np.random.Generator) -> Ints:
    """A random item of each topic."""
    sizes = np.bincount(item_topics)
    return np.argsort(item_topics)[offsets_of(sizes)[topics] + rng.integers(sizes[topics])]


def in_classes(world: World, rng: np.random.Generator, pace: float = 1 / 3) -> World:
    """Most picks come from the class's books of the week, and the rest from the pupil's taste.

    At the usual pace, which is a share of other worlds', a pupil picks about 2.5 books a week.
    """
    groups = np.arange(len(world.tastes)) // CLASS_SIZE
    books = rng.integers(len(world.item_vectors), size=(groups[-1] + 1, WEEKS, BOOKS_OF_THE_WEEK))

    def copy(users: Ints, days: Floats, rng: np.random.Generator) -> Ints:
        week = (days // 7).astype(np.int64) % WEEKS
        which = rng.integers(BOOKS_OF_THE_WEEK, size=len(users))
        return np.where(
            rng.random(len(users)) < COPIED_SHARE, books[groups[users], week, which], -1
        )

    models = replace(world.models, base_rates=world.models.base_rates * pace)
    return replace(world, models=models, distraction=copy, groups=groups)
