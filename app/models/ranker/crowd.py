"""What everybody's events say about each item, up to some moment. Each person counts once.

Items are numbered as in the quick model, and the last row is for all that have no events.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from app import times
from app.arrays import Bools, Floats, Ints, distinct, paired
from app.data.events import Events
from app.data.openings import Openings
from app.data.opinions import RatingScale, last_words

HALF_LIVES = (np.inf, 30, 7, 1, 0.25)  # in typical days of activity
RETURNING_HALF_LIVES = (30, 7)
# Added before a logarithm is taken: to counts, to tell hits apart, and to ages in days.
COUNT_PRIOR, HIT_COUNT, AGE_PRIOR = 0.2, 10, 0.1
RATING_PRIOR, SHOWING_PRIOR = 5, 20  # typical raters and viewers that every item starts with
EAGERNESS_PRIOR, OPEN_RATE_ROUNDS, LOWEST_OPEN_RATE = 2, 3, 0.02  # the last against the usual
MOST_WORTH = 3  # times the usual: however much one person's event weighs, it counts for no more
N_TRAITS = 3 * len(HALF_LIVES) + len(RETURNING_HALF_LIVES) + 6
WORTH_TRAITS = 2 * len(HALF_LIVES) + np.arange(3)  # the slowest counts by weight
AGE_TRAIT, RATING_TRAIT, OPEN_RATE_TRAIT = N_TRAITS - 5, N_TRAITS - 2, N_TRAITS - 1

# EASE's cost grows with the cube of its items.
EASE_POPULAR, EASE_TRENDING, EASE_PENALTY = 1_500, 500, 500.0
MOST_EASE_PAIRS = 600_000  # the latest ones


@dataclass(frozen=True)
class Crowd:
    traits: Floats  # (items + 1, N_TRAITS) the first are log counts, at each of HALF_LIVES
    ease_items: Ints  # ascending
    ease_weights: Floats  # (those, those) what opening the row's item adds to the column's
    ignored_items: Ints  # those with impressions and no row
    ignored_rates: Floats  # their open rates, as in the traits

    @cached_property
    def is_known(self) -> Bools:
        return self.traits[:, 0] > np.log(2 * COUNT_PRIOR)

    @cached_property
    def styles(self) -> Floats:  # (items + 1, 3)
        """How popular, how fast rising and how old each item is, against a typical opening."""
        ever, lately = (self.traits[:, HALF_LIVES.index(life)] for life in (np.inf, 7))
        styles = np.column_stack([ever / 3, (lately - ever) / 2, self.traits[:, AGE_TRAIT] / 2])
        return styles - np.average(styles, axis=0, weights=np.exp(ever))

    @cached_property
    def ease_table(self) -> Floats:
        """With a last column of 0, for all other items."""
        return np.pad(self.ease_weights, [(0, 0), (0, 1)]).astype(np.float32)

    def ignored_rates_of(self, items: Ints) -> Floats:
        if len(self.ignored_items) == 0:
            return np.zeros(len(items))
        places = self.ignored_items.searchsorted(items).clip(max=len(self.ignored_items) - 1)
        return np.where(self.ignored_items[places] == items, self.ignored_rates[places], 0)

    @cached_property
    def _ease_places(self) -> Ints:
        places = np.full(len(self.traits), len(self.ease_items))
        places[self.ease_items] = np.arange(len(self.ease_items))
        return places

    def ease_places(self, items: Ints) -> Ints:
        """Among EASE's items, or one past them. Padding is not among them."""
        return self._ease_places[items.clip(max=len(self.traits) - 1)]


@dataclass(frozen=True)
class _Pairs:
    """Each user's first opening of each item, in order of time."""

    users: Ints
    items: Ints
    times: Ints
    days: Floats  # since the log began. They pass with activity, so silences count for nothing.
    is_return: Bools  # it came after the user's first day
    of_opening: Ints  # (openings,) the pair of each


class CrowdCounter:
    def __init__(
        self,
        openings: Openings,
        user_keys: Ints,
        impressions: Events,
        opinions: Events,
        scale: RatingScale,
    ) -> None:
        self._openings, self._user_keys = openings, user_keys
        self._impressions, self._scale = impressions, scale
        self._n_items, self._pairs = int(openings.items.max(initial=-1)) + 2, _pairs_of(openings)
        self._opinions = opinions.take(opinions.items < self._n_items - 1)

    def before(self, moment: int) -> Crowd:
        n_pairs = int(np.searchsorted(self._pairs.times, moment))
        rates, blank = self._open_rates(n_pairs, moment), self._n_items - 1
        columns = self._traits(n_pairs, moment), np.append(rates[:blank], 0)
        traits, ignored = (
            np.column_stack(columns).astype(np.float32),
            blank + np.flatnonzero(rates[blank:]),
        )
        ease_items, ease_weights = self._ease(n_pairs, traits)
        return Crowd(
            traits=traits,
            ease_items=ease_items,
            ease_weights=ease_weights,
            ignored_items=ignored,
            ignored_rates=rates[ignored],
        )

    def _traits(self, n_pairs: int, moment: int) -> Floats:
        pairs, n_items, is_past = self._pairs, self._n_items, self._openings.times < moment
        items, days = pairs.items[:n_pairs], pairs.days[:n_pairs]
        today, of_opening = days.max(initial=0), pairs.of_opening[is_past]
        worths, last_times = np.zeros(n_pairs), np.zeros(n_pairs, np.int64)
        np.maximum.at(worths, of_opening, np.sqrt(self._openings.weights[is_past], dtype=float))
        np.maximum.at(last_times, of_opening, self._openings.times[is_past])
        last_days = days[np.searchsorted(pairs.times[:n_pairs], last_times, "right") - 1]

        def count(
            half_life: float, amounts: Floats | Bools | float = 1, on: Floats = days
        ) -> Floats:
            fading = np.exp2((on - today) / half_life)
            return np.bincount(items, amounts * fading, n_items).astype(float)

        counts, relative = np.array([count(life) for life in HALF_LIVES]), _relative(worths)
        first, last = np.full(n_items, today), np.zeros(n_items)
        np.minimum.at(first, items, days)
        np.maximum.at(last, items, days)
        is_return = pairs.is_return[:n_pairs]
        logs = [
            *(counts + COUNT_PRIOR),
            *(counts + HIT_COUNT),
            *(count(life, relative) + COUNT_PRIOR for life in HALF_LIVES),
            *(count(life, is_return) + COUNT_PRIOR for life in RETURNING_HALF_LIVES),
            count(7, on=last_days) + COUNT_PRIOR,
            today - first + AGE_PRIOR,
            today - last + AGE_PRIOR,
            count(np.inf, np.bincount(of_opening, minlength=n_pairs) > 1) + 1,
        ]
        return np.column_stack([*np.log(logs), self._ratings(counts[0], moment)])

    def _ratings(self, audiences: Floats, moment: int) -> Floats:
        """The mean verdict on each item, against that on all. Saying nothing counts as average."""
        said = last_words(self._opinions.take(self._opinions.starts < moment))
        if len(said) == 0:
            return np.zeros(self._n_items)
        verdicts = self._scale.verdicts(said.opinions)
        sums = np.bincount(said.items, verdicts - max(verdicts.mean(), 0), self._n_items)
        voices = np.maximum(np.bincount(said.items, minlength=self._n_items), audiences)
        return sums / (voices + RATING_PRIOR)

    def _open_rates(self, n_pairs: int, moment: int) -> Floats:
        """The log of the share of those who met each item that opened it, against that for all.

        opened = usual + the user's eagerness + the item's pull, so that it does not matter to whom
        an item happened to be shown.
        """
        shown = self._impressions.take(self._impressions.starts < moment)
        if len(shown) == 0 or n_pairs == 0:
            return np.zeros(self._n_items)
        opened = paired(self._user_keys[self._pairs.users[:n_pairs]], self._pairs.items[:n_pairs])
        met = distinct(np.append(opened, paired(shown.users, shown.items)))
        users, items = np.unique(met >> 32, return_inverse=True)[1], met & (2**32 - 1)
        usual, n_met = n_pairs / len(met), np.bincount(items, minlength=self._n_items)
        pulls = np.zeros(len(n_met))
        surprises = np.isin(met, opened) - usual
        for _ in range(OPEN_RATE_ROUNDS):
            eagerness = np.bincount(users, surprises - pulls[items]) / (
                np.bincount(users) + EAGERNESS_PRIOR
            )
            totals = np.bincount(items, surprises - eagerness[users], len(n_met))
            pulls = totals / (n_met + SHOWING_PRIOR)
        return np.log((1 + pulls / usual).clip(min=LOWEST_OPEN_RATE))

    def _ease(self, n_pairs: int, traits: Floats) -> tuple[Ints, Floats]:
        """A ridge regression of each item's openings on all the others' (Steck, 2019)."""
        start = max(n_pairs - MOST_EASE_PAIRS, 0)
        users, items = self._pairs.users[start:n_pairs], self._pairs.items[start:n_pairs]
        known = np.flatnonzero(np.bincount(items) > 1)
        popular, trending = (
            known[np.argsort(-traits[known, HALF_LIVES.index(life)], kind="stable")[:most]]
            for life, most in ((np.inf, EASE_POPULAR), (7, EASE_TRENDING))
        )
        chosen = np.union1d(popular, trending)
        if len(chosen) == 0:
            return chosen, np.zeros((0, 0), np.float16)
        shape = len(self._user_keys), self._n_items
        opened = sparse.csr_array((np.ones(len(items), np.float32), (users, items)), shape)[
            :, chosen
        ]
        gram = (opened.T @ opened).toarray() + EASE_PENALTY * np.eye(len(chosen), dtype=np.float32)
        inverse = linalg.inv(gram, assume_a="pos")
        weights = inverse / -np.diag(inverse)
        np.fill_diagonal(weights, 0)
        return chosen, weights.astype(np.float16)


def _relative(worths: Floats) -> Floats:
    """With a mean of about 1, which no few of them can move."""
    if len(worths) == 0:
        return worths
    return (worths / worths.clip(max=np.quantile(worths, 0.99)).mean()).clip(max=MOST_WORTH)


def _pairs_of(openings: Openings) -> _Pairs:
    firsts = np.flatnonzero(openings.is_first)
    firsts = firsts[np.argsort(openings.times[firsts], kind="stable")]
    codes = paired(openings.users, openings.items)
    by_code = np.argsort(codes[firsts])
    users, moments = openings.users[firsts], openings.times[firsts]
    _, day_of, by_day = np.unique(moments // times.DAY, return_inverse=True, return_counts=True)
    pace = np.median(by_day[day_of]) if len(firsts) else 1
    return _Pairs(
        users=users,
        items=openings.items[firsts],
        times=moments,
        days=np.searchsorted(moments, moments, "right") / pace,
        is_return=moments - openings.times[openings.offsets[users]] >= times.DAY,
        of_opening=by_code[np.searchsorted(codes[firsts][by_code], codes)],
    )
