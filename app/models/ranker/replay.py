"""Replays the task of a list: at an earlier moment, what did each user go on to open?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.arrays import Bools, Floats, Ints
from app.data.history import Histories
from app.data.opinions import CLEARLY_HIGH, CLEARLY_LOW, RatingScale
from app.models.quick.features import PADDING, Statistics
from app.models.quick.replay import BATCH_CELLS, BATCH_TARGETS, Rivals
from app.models.ranker.crowd import Crowd
from app.models.ranker.features import RankingFeatures, Situation
from app.models.ranker.wishes import Wishes

RETURNS_A_CUT, MID_VISITS_A_CUT = 1_000, 400
MOST_SHARE_OF_EVENTS = 0.25  # for each kind of case; in a small log, more would repeat each other
MOST_WANTED, MOST_AHEAD = 16, 200  # of a user's later openings: those that count, and those read
# How much of its weight an opening keeps with each one before it: mid-visit, and after a break.
MID_VISIT_FADING, RETURN_FADING = 0.6, 0.9
MIDDLING_WORTH = 0.3  # of an opening that was rated neither high nor low
MOST_SHOWN = 40
PROPOSAL_TRAITS = [0, 2, 3]  # rivals are drawn by the counts of all time, a week and a day


@dataclass(frozen=True)
class Case:
    situation: Situation
    wanted: Ints  # the items that they opened next, which were known at the cut
    worths: Floats  # of each of those
    is_repeat: Bools
    passed_over: Ints  # the items that they were shown meanwhile and did not open


@dataclass(frozen=True)
class Past:
    """The log, as every replay reads it."""

    histories: Histories
    numbers: Ints  # by item key
    scale: RatingScale
    visit_gap: int

    def cases(self, cut: int, end: int, is_known: Bools, rng: np.random.Generator) -> list[Case]:
        """Users who come back between the two moments, and some in the middle of a visit."""
        openings = self.histories.openings
        later = np.flatnonzero((openings.times >= cut) & (openings.times < end))
        silences = openings.times[later] - openings.times[later - 1]
        is_mid_visit = (silences <= self.visit_gap) & (openings.places[later] > 0)
        most = int(MOST_SHARE_OF_EVENTS * len(later))
        returns = _by_turns(openings.users, later[~is_mid_visit], rng)
        mid_visits = _by_turns(openings.users, rng.permutation(later[is_mid_visit]), rng)
        cases = []
        for opening in returns[: min(RETURNS_A_CUT, most)]:
            # The list is asked for at the cut or, for a later visit, some time during the break.
            left_at, asked_at = openings.times[opening - 1] if openings.places[opening] else 0, cut
            if left_at >= cut:
                asked_at = 1 + rng.integers(left_at + self.visit_gap, openings.times[opening])
            cases.append(self._case(opening, asked_at, end, is_known, RETURN_FADING))
        for opening in mid_visits[: min(MID_VISITS_A_CUT, most)]:
            asked_at = openings.times[opening]
            cases.append(self._case(opening, asked_at, end, is_known, MID_VISIT_FADING))
        return [case for case in cases if len(case.wanted)]

    def _case(self, opening: int, asked_at: int, end: int, is_known: Bools, fading: float) -> Case:
        openings, history = self.histories.openings, self.histories.before(opening, asked_at)
        user = openings.users[opening]
        ahead = np.arange(opening, min(opening + MOST_AHEAD, openings.offsets[user + 1]))
        ahead = ahead[(openings.times[ahead] < end) & is_known[self.numbers[openings.items[ahead]]]]
        # Where most events are repeats, the next few hold too little that is new.
        new_turns = np.cumsum(openings.is_first[ahead]) - 1
        is_new = openings.is_first[ahead] & (new_turns < MOST_WANTED)
        is_kept = is_new | (ahead - opening < MOST_WANTED)
        ahead, turns = ahead[is_kept], np.where(is_new, new_turns, ahead - opening)[is_kept]
        keys, places = np.unique(openings.items[ahead], return_inverse=True)
        worths = np.zeros(len(keys))
        np.maximum.at(worths, places, np.sqrt(openings.weights[ahead]) * fading**turns)

        until = openings.times[ahead].max(initial=0) + self.visit_gap
        opinions, shown = self.histories.between(self.histories.user_keys[user], asked_at, until)
        if len(opinions.items):
            verdicts = self.scale.verdicts(opinions.ratings)
            worths[np.isin(keys, opinions.items[verdicts < CLEARLY_HIGH])] *= MIDDLING_WORTH
            worths[np.isin(keys, opinions.items[verdicts < CLEARLY_LOW])] = 0
        if len(shown):
            shown = self.numbers[np.setdiff1d(shown, keys)]
            shown = shown[is_known[shown]][:MOST_SHOWN]
        keys, worths = keys[worths > 0], worths[worths > 0]
        return Case(
            situation=Situation.of(history, asked_at, self.numbers, self.scale, self.visit_gap),
            wanted=self.numbers[keys],
            worths=worths,
            is_repeat=(keys[:, None] == history.seen).any(axis=1),
            passed_over=shown,
        )


def _by_turns(owners: Ints, events: Ints, rng: np.random.Generator) -> list[int]:
    """Every user's first of these, then every user's second, and so on: all count alike."""
    events = events[np.argsort(owners[events], kind="stable")]
    turns = np.arange(len(events)) - np.searchsorted(owners[events], owners[events])
    return events[np.lexsort((rng.random(len(events)), turns))].tolist()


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

    def choices(self, rng: np.random.Generator) -> Iterator[tuple[Wishes, Wishes]]:
        """Each case as a choice among unseen items, and as one among all."""
        rivals = Rivals.of(self.crowd.traits[:, PROPOSAL_TRAITS], self.crowd.is_known)
        for batch, features in self.batches(self.cases):
            wanted = _table([case.wanted for case in batch], PADDING)
            items, totals, offsets = rivals.beside(wanted, features.quick, rng)
            values, worths = features.of_items(items, totals), np.zeros(items.shape, np.float32)
            worths[:, : wanted.shape[1]] = _table([case.worths for case in batch], 0.0)
            is_seen = totals[0] > 0
            among_unseen = np.where(is_seen, -np.inf, offsets), worths * ~is_seen
            yield (
                Wishes.of(values, *among_unseen, features.contexts),
                Wishes.of(values, offsets, worths, features.contexts),
            )

    def choices_among_shown(self) -> Iterator[Wishes]:
        for batch, features in self.batches([case for case in self.cases if len(case.passed_over)]):
            items = _table([np.append(case.wanted, case.passed_over) for case in batch], PADDING)
            worths = _table([np.ones(len(case.wanted)) for case in batch], 0.0, items.shape[1])
            values = features.of_items(items, features.quick.totals(items, len(self.crowd.traits)))
            yield Wishes.of(
                values, np.where(items == PADDING, -np.inf, 0), worths, features.contexts
            )


def _table(rows: list[NDArray[Any]], blank: float, width: int = 0) -> NDArray[Any]:
    table = np.full((len(rows), max(width, *map(len, rows))), blank)
    for place, row in enumerate(rows):
        table[place, : len(row)] = row
    return table
