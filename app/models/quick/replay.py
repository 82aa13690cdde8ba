"""Turns the events between two cuts into choices: the item opened, among a sample of rivals."""

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from app.arrays import Bools, Floats, Ints
from app.data.openings import Openings
from app.models.quick.model import HISTORY_LENGTH, PADDING, Signal, Statistics, rule_features

TARGETS_PER_CUT = 2_000
# An event's rivals are drawn by popularity, and by each of the signals.
POPULAR_RIVALS, SIGNAL_RIVALS = 44, (7, 5, 1, 7, 8, 8)
BATCH_TARGETS, BATCH_CELLS = 100, 2**25  # cells: targets times items


class Choices(NamedTuple):
    """Events, each among its rivals. The item that was opened comes first."""

    features: Floats  # (targets, 1 + rivals, features) less the first's
    offsets: Floats  # (targets, 1 + rivals) to the logits, which undo the sampling of rivals


def _targets(
    openings: Openings, start: int, stop: int, is_known: Bools, rng: np.random.Generator
) -> Ints:
    """Events between the cuts whose item was known at the first, with all users counting alike."""
    events = np.flatnonzero((openings.ticks >= start) & (openings.ticks < stop))
    events = events[is_known[openings.items[events]]]
    events = events[np.argsort(openings.ticks[events], kind="stable")]
    users = openings.users[events]
    priorities = rng.standard_exponential(len(events)) * np.bincount(users)[users]
    return events[np.argsort(priorities)[:TARGETS_PER_CUT]]


def replay(
    openings: Openings,
    start: int,
    stop: int,
    appeal: Floats,
    statistics: Statistics,
    rng: np.random.Generator,
) -> Iterator[Choices]:
    n_items = len(statistics.shares)
    is_known = np.bincount(openings.items[openings.ticks < start], minlength=n_items) > 0
    targets = _targets(openings, start, stop, is_known, rng)
    if len(targets) == 0:
        return
    guess, known = np.zeros(n_items), np.flatnonzero(is_known)
    guess[known] = softmax(appeal[known][:, [0, 2, 4]], axis=0).mean(axis=1) + 0.3 / len(known)
    guess /= guess.sum()
    popular = np.searchsorted(guess.cumsum(), _spread(len(targets), POPULAR_RIVALS, rng), "right")
    lengths = np.minimum(targets - openings.offsets[openings.users[targets]], HISTORY_LENGTH)

    # Histories of like length share a batch, so that little of it is padding.
    order = np.argsort(lengths, kind="stable")
    size = np.clip(BATCH_CELLS // n_items, 1, BATCH_TARGETS)
    places = np.zeros(size * n_items, np.int16)
    for batch in np.array_split(order, -(-len(order) // size)):
        ages = np.arange(max(lengths[batch].max(), 1))
        earlier = openings.items[(targets[batch, None] - 1 - ages).clip(min=0)]
        histories = np.where(ages < lengths[batch, None], earlier, PADDING)
        signals = statistics.signals(histories)
        drawn, densities = zip(*map(_draw, signals, SIGNAL_RIVALS, repeat(rng)), strict=True)
        items = np.hstack([openings.items[targets[batch], None], popular[batch], *drawn])
        totals = _totals(signals, items, places, n_items)

        # A rival stands for as many as the inverse of how often it is expected to be drawn.
        by_signals = (np.array(densities)[:, :, None] * totals).sum(axis=0)
        expected = POPULAR_RIVALS * guess[items] + by_signals
        counts = (items != PADDING) & (items != items[:, :1]) & (expected > 0)
        offsets = -np.log(expected, out=np.full(items.shape, np.inf), where=counts)
        offsets[:, 0] = 0
        features = _features(items, histories, totals, appeal, statistics)
        yield Choices(features - features[:, :1], offsets.astype(np.float32))


def _spread(n_rows: int, count: int, rng: np.random.Generator) -> Floats:
    """Rows of evenly spaced points between 0 and 1, each from a random start."""
    return (np.arange(count) + rng.uniform(1e-6, 1 - 1e-6, (n_rows, 1))) / count


def _draw(signal: Signal, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Items (histories, count) in proportion to the signal, and the draws for each unit of it."""
    by_event = np.einsum("hel->he", signal.amounts)
    sums, rows = by_event.sum(axis=1), np.arange(len(by_event))[:, None]
    events = _pick(by_event[:, None], _spread(len(rows), count, rng))
    links = _pick(signal.amounts[rows, events], rng.uniform(1e-6, 1, events.shape))
    items = np.where(sums[:, None] > 0, signal.items[rows, events, links], PADDING)
    return items, count / np.maximum(sums, 1e-12)


def _pick(amounts: Floats, shares: Floats) -> Ints:
    """The place along the last axis at which the running total reaches this share of its end."""
    line = amounts.cumsum(axis=-1)
    return (line >= shares[..., None].astype(np.float32) * line[..., -1:]).argmax(axis=-1)


def _totals(signals: list[Signal], items: Ints, places: Ints, n_items: int) -> Floats:
    """(signals, histories, candidates). `places` is scratch space, all zero before and after."""
    rows = np.arange(len(items))[:, None] * n_items
    cells = rows + items % n_items
    places[cells] = np.arange(1, items.size + 1).reshape(items.shape)
    totals = np.zeros((len(signals), items.size + 1), np.float32)
    for total, signal in zip(totals, signals, strict=True):
        found = places.take(rows[:, None] + signal.items).ravel()
        hits = np.flatnonzero(found > 0)
        total[:] = np.bincount(found[hits], signal.amounts.ravel()[hits], len(total))
    totals = totals.take(places[cells], axis=1)
    places[cells] = 0
    return totals


def _features(
    items: Ints, histories: Ints, totals: Floats, appeal: Floats, statistics: Statistics
) -> Floats:
    interests, leanings = statistics.interests(histories)
    likeness = statistics.contents.take(items, axis=0) @ interests.mT
    traits = statistics.traits[items]
    matches = leanings.repeat(2, axis=1)[:, None] * np.tile(traits, 3)
    rules = rule_features(totals, statistics.shares[items], leanings)
    return np.concatenate([appeal.take(items, axis=0), likeness, matches, rules], axis=2)
