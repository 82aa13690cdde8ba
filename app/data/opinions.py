"""What users have said of items: a rating on the caller's own scale, a dislike or a like."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from app.arrays import Floats, Ints, paired
from app.data.events import Events

# As a rating, a like lies beyond the top of any scale, and a dislike (-inf) beyond the bottom.
LIKE = np.inf
# Verdicts run from -1 to 1, so these are the bottom and top thirds of the scale.
CLEARLY_LOW, CLEARLY_HIGH = -0.34, 0.33
# So that no one id stretches the scale, this share of the raters is passed over at either end.
STRAY_RATERS, LEAST_RATERS_FOR_STRAYS = 0.01, 5
TYPO_FACTOR = 5  # among fewer, one whose highest is so many times everyone else's


def opinions_among(events: Events) -> Events:
    """Ratings and dislikes, and the likes that may take one of those back."""
    said = events.take(~np.isnan(events.opinions))
    pairs = paired(said.users, said.items)
    return said.take(np.isin(pairs, pairs[said.opinions != LIKE]))


def last_words(opinions: Events) -> Events:
    """Each user's latest on each item, by user and then item. At a tie in time, the lowest."""
    ordered = opinions.take(
        np.lexsort((-opinions.opinions, opinions.starts, opinions.items, opinions.users))
    )
    pairs = paired(ordered.users, ordered.items)
    return ordered.take(np.diff(pairs, append=-1) != 0)


@dataclass(frozen=True)
class Opinions:
    """One user's ratings and dislikes that stand."""

    items: Ints  # ascending
    ratings: Floats

    @classmethod
    def of(cls, opinions: Events) -> Self:
        if len(opinions):
            opinions = last_words(opinions)
        stands = opinions.opinions != LIKE
        return cls(opinions.items[stands], opinions.opinions[stands])

    @cached_property
    def own_scale(self) -> "RatingScale":
        return RatingScale.of(np.zeros_like(self.items), self.ratings)


@dataclass(frozen=True)
class RatingScale:
    """It is unknown while its ends are equal."""

    lowest: float = 0.0
    highest: float = 0.0

    @classmethod
    def of(cls, users: Ints, ratings: Floats) -> Self:
        is_rating = np.isfinite(ratings)
        raters, places = np.unique(users[is_rating], return_inverse=True)
        if len(raters) == 0:
            return cls()
        lows, highs = np.full(len(raters), np.inf), np.full(len(raters), -np.inf)
        np.minimum.at(lows, places, ratings[is_rating])
        np.maximum.at(highs, places, ratings[is_rating])
        strays = int(np.ceil(STRAY_RATERS * len(raters))) * (len(raters) >= LEAST_RATERS_FOR_STRAYS)
        highs = np.sort(highs)
        lowest, highest = float(np.sort(lows)[strays]), float(highs[-1 - strays])
        if len(highs) > 1 and not strays and 1 < highs[-2] < highest / TYPO_FACTOR:
            highest = float(highs[-2])
        if lowest == highest and highest <= 1:  # a lone 1 may be one star, or a thumb up
            return cls()
        # Scales start at 0 or 1, even where nobody has yet rated that low.
        return cls(min(lowest, 1.0 if highest > 1 else 0.0), highest)

    @property
    def clearly_low_below(self) -> float:
        return self.lowest + (self.highest - self.lowest) * (1 + CLEARLY_LOW) / 2

    def verdicts(self, ratings: Floats) -> Floats:
        """From -1 at its bottom to 1 at its top. On an unknown scale, a rating says nothing."""
        if self.lowest == self.highest:
            return np.where(np.isinf(ratings), np.sign(ratings), 0.0)
        places = (ratings - self.lowest) / (self.highest - self.lowest)
        return (2 * places - 1).clip(-1, 1)

    def verdicts_of(self, opinions: Opinions) -> Floats:
        """Until a scale has been learned from everyone, the user's own ratings show it."""
        if self.lowest == self.highest and len(opinions.items):
            return opinions.own_scale.verdicts(opinions.ratings)
        return self.verdicts(opinions.ratings)

    def rejected(self, opinions: Opinions) -> Ints:
        """The items that the user has disliked, or rated clearly low."""
        return opinions.items[self.verdicts_of(opinions) < CLEARLY_LOW]
