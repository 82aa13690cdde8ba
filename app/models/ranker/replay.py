"""Replays the task of a list: at an earlier moment, what did each user go on to open?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from app.arrays import Bools, Floats, Ints, padded
from app.data.catalogue import NEVER
from app.data.events import Events
from app.data.history import Histories
from app.data.openings import Openings
from app.data.opinions import CLEARLY_HIGH, CLEARLY_LOW, RatingScale
from app.data.splits import GOLDEN_RATIO_HASH
from app.models.quick.features import PADDING, Statistics
from app.models.quick.replay import BATCH_CELLS, BATCH_TARGETS, Rivals
from app.models.quick.statistics import count_statistics
from app.models.ranker.crowd import Crowd, CrowdCounter
from app.models.ranker.features import RankingFeatures, Situation
from app.models.ranker.wishes import Wishes

CUTS, SHARE_AHEAD = (0.6, 0.7, 0.8, 0.9), 0.2  # of the log's events
LEAST_EVENTS = 1_000
RETURNS_A_CUT, MID_VISITS_A_CUT = 1_300, 250
MOST_SHARE_OF_EVENTS = 0.25  # for each kind of case; in a small log, more would repeat each other
MOST_WANTED, MOST_AHEAD = 16, 200  # of a user's later openings: those that count, and those read
# How much of its weight an opening keeps with each one before it: mid-visit, and after a break.
MID_VISIT_FADING, RETURN_FADING = 0.6, 0.9
MIDDLING_WORTH = 0.3  # of an opening that was rated neither high nor low
MOST_SHOWN = 40
PROPOSAL_TRAITS = [0, 2, 3]  # rivals are drawn by the counts of all time, a week and a day

Rows = TypeVar("Rows", Events, Openings)


@dataclass(frozen=True)
class Case:
    situation: Situation
    wanted: Ints  # the items that they opened next, which were known at the cut
    unseen_worths: Floats  # of each of those, in a list without repeats
    worths: Floats  # and in one with them
    passed_over: Ints  # the items that they were shown meanwhile and did not open
    lot: float  # at random from 0 to 1


@dataclass(frozen=True)
class Past:
    """The log, as every replay reads it."""

    histories: Histories
    numbers: Ints  # by item key
    scale: RatingScale
    visit_gap: int

    def numbered(self, rows: Rows) -> Rows:
        return replace(rows, items=self.numbers[rows.items])

    def replays(self, counter: CrowdCounter, contents: Floats) -> Iterator["Replay"]:
        openings = self.numbered(self.histories.openings)
        if len(openings) < LEAST_EVENTS:
            return
        moments = np.append(np.sort(openings.times), NEVER)
        cuts = np.unique(moments[[int(share * len(openings)) for share in CUTS]])
        ticks = np.searchsorted(moments, cuts).tolist()
        counted = count_statistics(openings, ticks, contents)
        for cut, tick, (_, statistics) in zip(cuts.tolist(), ticks, counted, strict=True):
            crowd = counter.before(cut)
            end = moments[min(tick + int(SHARE_AHEAD * len(openings)), len(openings))]
            is_known = padded(crowd.is_known, len(self.numbers) + 1, False)
            if cases := self._cases(cut, max(end, cut + 1), is_known):
                yield Replay(statistics, crowd, cases)

    @cached_property
    def _lots(self) -> Floats:
        """Random numbers that stay with each opening, so that a few more events redraw nothing."""
        openings = self.histories.openings
        codes = (openings.times + openings.places + (openings.items << 20)).astype(np.uint64)
        return (codes * GOLDEN_RATIO_HASH) / 2.0**64

    def _cases(self, cut: int, end: int, is_known: Bools) -> list[Case]:
        """Users who come back between the two moments, and some in the middle of a visit."""
        openings = self.histories.openings
        later = np.flatnonzero((openings.times >= cut) & (openings.times < end))
        silences = openings.times[later] - openings.times[later - 1]
        is_mid_visit = (silences <= self.visit_gap) & (openings.places[later] > 0)
        most = int(MOST_SHARE_OF_EVENTS * len(later))
        lots = self._lots
        returns = _by_turns(openings.users, later[~is_mid_visit], lots)
        mid_visits = later[is_mid_visit]
        mid_visits_drawn = _by_turns(openings.users, mid_visits[np.argsort(lots[mid_visits])], lots)
        cases = []
        for opening in returns[: min(RETURNS_A_CUT, most)]:
            # The list is asked for at the cut or, for a later visit, some time during the break.
            left_at, asked_at = openings.times[opening - 1] if openings.places[opening] else 0, cut
            if left_at >= cut:
                wait = openings.times[opening] - left_at - self.visit_gap
                asked_at = openings.times[opening] - int(wait * (1_000 * lots[opening] % 1))
            cases.append(self._case(opening, asked_at, end, is_known, RETURN_FADING))
        for opening in mid_visits_drawn[: min(MID_VISITS_A_CUT, most)]:
            asked_at = openings.times[opening]
            cases.append(self._case(opening, asked_at, end, is_known, MID_VISIT_FADING))
        return [case for case in cases if len(case.wanted)]

    def _case(self, opening: int, asked_at: int, end: int, is_known: Bools, fading: float) -> Case:
        openings, history = self.histories.openings, self.histories.before(opening, asked_at)
        user = openings.users[opening]
        ahead = np.arange(opening, min(opening + MOST_AHEAD, openings.offsets[user + 1]))
        ahead = ahead[(openings.times[ahead] < end) & is_known[self.numbers[openings.items[ahead]]]]
        # Where most events are repeats, the next few hold too little that is new.
        is_first = openings.is_first[ahead]
        turns = np.array([np.where(is_first, is_first.cumsum() - 1, MOST_WANTED), ahead - opening])
        by_event = np.sqrt(openings.weights[ahead]) * fading**turns * (turns < MOST_WANTED)
        keys, places = np.unique(openings.items[ahead], return_inverse=True)
        worths = np.array([np.bincount(places, row, len(keys)) for row in by_event], float).T

        opinions, shown = self.histories.between(self.histories.user_keys[user], asked_at, end)
        if len(opinions.items):
            verdicts = self.scale.verdicts(opinions.ratings)
            worths[np.isin(keys, opinions.items[verdicts < CLEARLY_HIGH])] *= MIDDLING_WORTH
            worths[np.isin(keys, opinions.items[verdicts < CLEARLY_LOW])] = 0
        if len(shown):
            shown = self.numbers[np.setdiff1d(shown, keys)]
            shown = shown[is_known[shown]][:MOST_SHOWN]
        is_wanted = worths.any(axis=1)
        return Case(
            situation=Situation.of(history, asked_at, self.numbers, self.scale, self.visit_gap),
            wanted=self.numbers[keys[is_wanted]],
            unseen_worths=worths[is_wanted, 0],
            worths=worths[is_wanted, 1],
            passed_over=shown,
            lot=self._lots[opening] * 1e6 % 1,
        )


def _by_turns(owners: Ints, events: Ints, lots: Floats) -> list[int]:
    """Every user's first of these, then every user's second, and so on: all count alike."""
    events = events[np.argsort(owners[events], kind="stable")]
    turns = np.arange(len(events)) - np.searchsorted(owners[events], owners[events])
    return events[np.lexsort((lots[events], turns))].tolist()


@dataclass(frozen=True)
class Replay:
    """The cases after one cut, and what was known at it."""

    statistics: Statistics
    crowd: Crowd
    cases: list[Case]

    def batches(self, cases: Sequence[Case]) -> Iterator[tuple[list[Case], RankingFeatures]]:
        """Histories of like length share one, so that little of it is padding."""
        ordered = sorted(cases, key=lambda case: len(case.situation.items))
        size = int(np.clip(BATCH_CELLS // len(self.crowd.traits), 1, BATCH_TARGETS))
        for start in range(0, len(ordered), size):
            batch = ordered[start : start + size]
            situations = [case.situation for case in batch]
            yield batch, RankingFeatures(self.statistics, self.crowd, situations)

    def wishes(self, rng: np.random.Generator) -> Iterator[tuple[Wishes, Wishes]]:
        """Each case as a choice among unseen items, and as one among all."""
        rivals = Rivals.of(self.crowd.traits[:, PROPOSAL_TRAITS], self.crowd.is_known)
        for batch, features in self.batches(self.cases):
            wanted = _table([case.wanted for case in batch], PADDING)
            items, totals, offsets = rivals.beside(wanted, features.quick, rng)
            values, width = features.of_items(items, totals), items.shape[1]
            unseen_worths = _table([case.unseen_worths for case in batch], 0.0, width)
            worths, is_seen = _table([case.worths for case in batch], 0.0, width), totals[0] > 0
            unseen_offsets = np.where(is_seen, -np.inf, offsets)
            yield (
                Wishes.of(values, unseen_offsets, unseen_worths, features.contexts),
                Wishes.of(values, offsets, worths, features.contexts),
            )

    def wishes_among_shown(self) -> Iterator[Wishes]:
        """These say little each, so the context is left out of them."""
        for batch, features in self.batches([case for case in self.cases if len(case.passed_over)]):
            items = _table([np.append(case.wanted, case.passed_over) for case in batch], PADDING)
            worths = _table([np.ones(len(case.wanted)) for case in batch], 0.0, items.shape[1])
            values = features.of_items(items, features.quick.totals(items, len(self.crowd.traits)))
            offsets = np.where(items == PADDING, -np.inf, 0)
            yield Wishes.of(values, offsets, worths, features.contexts[:, :1])


def _table(rows: list[NDArray[Any]], blank: float, width: int = 0) -> NDArray[Any]:
    table = np.full((len(rows), max(width, *map(len, rows))), blank)
    for place, row in enumerate(rows):
        table[place, : len(row)] = row
    return table
