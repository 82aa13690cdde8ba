"""Turns the events between two cuts into choices: the item opened, among a sample of rivals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np
from scipy.special import softmax

from app.arrays import Bools, Floats, Ints
from app.data.openings import Openings
from app.models.quick.features import (
    HISTORY_LENGTH,
    PADDING,
    Features,
    Signal,
    Statistics,
    histories_before,
)
from app.models.softmax import Choices

TARGETS_PER_CUT = 4_000
# An event's rivals are drawn by popularity, and by each of the signals.
POPULAR_RIVALS, SIGNAL_RIVALS = 44, (7, 5, 1, 7, 8, 8)
# Popular rivals come from a slow, a middle and a fast time scale, and some from all items alike.
PROPOSAL_TIME_SCALES, UNIFORM_PROPOSAL = [0, 2, 4], 0.3
BATCH_TARGETS, BATCH_CELLS = 100, 2**24  # cells: targets times items


@dataclass(frozen=True)
class Rivals:
    """Draws the items that a chosen one is compared with."""

    proposal: Floats  # (items,) the chance that a popular rival is this one

    @classmethod
    def of(cls, log_counts: Floats, is_known: Bools) -> Self:  # log_counts: (items, time scales)
        proposal, known = np.zeros(len(is_known)), np.flatnonzero(is_known)
        proposal[known] = softmax(log_counts[known], axis=0).mean(axis=1)
        proposal[known] += UNIFORM_PROPOSAL / len(known)
        return cls(proposal / proposal.sum())

    @cached_property
    def _line(self) -> Floats:
        return self.proposal.cumsum()

    def beside(
        self, chosen: Ints, features: Features, rng: np.random.Generator
    ) -> tuple[Ints, Floats, Floats]:  # chosen: (histories, any) with padding
        """The chosen items and then rivals, their signals' totals, and the offsets of Choices."""
        popular = np.searchsorted(self._line, _spread(len(chosen), POPULAR_RIVALS, rng), "right")
        draws = map(_draw, features.signals, repeat(len(chosen)), SIGNAL_RIVALS, repeat(rng))
        drawn, densities = zip(*draws, strict=True)
        items = np.hstack([chosen, popular, *drawn])
        totals = features.totals(items, len(self.proposal))

        # A rival stands for as many as the inverse of how often it is expected to be drawn.
        by_signals = (np.array(densities)[:, :, None] * totals).sum(axis=0)
        expected = POPULAR_RIVALS * self.proposal[items] + by_signals
        is_chosen = (items[:, :, None] == chosen[:, None]).any(axis=2)
        counts = (items != PADDING) & ~is_chosen & (expected > 0)
        offsets = -np.log(expected, out=np.full(items.shape, np.inf), where=counts)
        offsets[:, : chosen.shape[1]][chosen != PADDING] = 0
        return items, totals, offsets.astype(np.float32)


def _targets(openings: Openings, ticks: range, is_known: Bools, rng: np.random.Generator) -> Ints:
    """Events between the cuts whose item was known at the first, with all users counting alike."""
    events = np.flatnonzero((openings.ticks >= ticks.start) & (openings.ticks < ticks.stop))
    events = events[is_known[openings.items[events]]]
    events = events[np.argsort(openings.ticks[events], kind="stable")]
    users = openings.users[events]
    priorities = rng.standard_exponential(len(events)) * np.bincount(users)[users]
    return events[np.argsort(priorities)[:TARGETS_PER_CUT]]


def replay(
    openings: Openings,
    ticks: range,
    appeal: Floats,  # (items, features)
    statistics: Statistics,
    rng: np.random.Generator,
) -> Iterator[Choices]:
    n_items = len(statistics.shares)
    is_known = np.bincount(openings.items[openings.ticks < ticks.start], minlength=n_items) > 0
    targets = _targets(openings, ticks, is_known, rng)
    if len(targets) == 0:
        return
    rivals = Rivals.of(appeal[:, PROPOSAL_TIME_SCALES], is_known)
    lengths = np.minimum(openings.places[targets], HISTORY_LENGTH)

    # Histories of like length share a batch, so that little of it is padding.
    order = np.argsort(lengths, kind="stable")
    size = np.clip(BATCH_CELLS // n_items, 1, BATCH_TARGETS)
    for batch in np.array_split(order, -(-len(order) // size)):
        histories = histories_before(openings.items, targets[batch], lengths[batch])
        features = Features(statistics, histories)
        items, totals, offsets = rivals.beside(openings.items[targets[batch], None], features, rng)
        parts = [appeal.take(items, axis=0), features.taste(items), features.rules(items, totals)]
        values = np.concatenate(parts, axis=2)
        yield Choices(values, values[:, 0], offsets, np.ones((len(batch), 1), np.float32))


def _spread(n_rows: int, count: int, rng: np.random.Generator) -> Floats:
    """Rows of evenly spaced points between 0 and 1, each from a random start."""
    return (np.arange(count) + rng.uniform(1e-6, 1 - 1e-6, (n_rows, 1))) / count


def _draw(
    signal: Signal, n_histories: int, count: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Items (histories, count) in proportion to the signal, and the draws for each unit of it."""
    # The last row is for a history with no event to draw from.
    items = np.pad(signal.items, [(0, 1), (0, 0)])
    amounts = np.pad(signal.amounts, [(0, 1), (0, 0)])
    rows = np.full((n_histories, signal.ages.max(initial=0) + 1), -1)
    rows[signal.owners, signal.ages] = np.arange(len(signal.ages))
    by_event = np.einsum("el->e", amounts)[rows]
    sums = by_event.sum(axis=1)
    events = np.take_along_axis(rows, _pick(by_event[:, None], _spread(n_histories, count, rng)), 1)
    links = _pick(amounts[events], rng.uniform(1e-6, 1, events.shape))
    items = np.where(sums[:, None] > 0, items[events, links], PADDING)
    return items, count / np.maximum(sums, 1e-12)


def _pick(amounts: Floats, shares: Floats) -> Ints:
    """The place along the last axis at which the running total reaches this share of its end."""
    line = amounts.cumsum(axis=-1)
    return (line >= shares[..., None].astype(np.float32) * line[..., -1:]).argmax(axis=-1)
