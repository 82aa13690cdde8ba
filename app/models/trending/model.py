"""score(item) = log of the sum, over the people who opened it, of 2 ** (-age / half-life)

A person counts once, by their latest opening, and not at all if they then turned the item down.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app import times
from app.arrays import Floats, Ints, owners_of, paired
from app.data.catalogue import Catalogue
from app.data.log import Log
from app.data.opinions import CLEARLY_LOW, RatingScale, last_words
from app.data.users import UserState
from app.models.corpus import Corpus
from app.models.interface import Model, Models

HALF_LIFE = 3 * times.DAY


@dataclass(frozen=True)
class Trending(Model):
    NAME, FORMAT = "trending", 1

    keys: Ints
    log_counts: Floats

    @classmethod
    def fit(cls, corpus: Corpus, models: Models) -> Self:
        return cls.of(corpus.shared_log, corpus.now)

    @classmethod
    def of(cls, log: Log, now: int) -> Self:
        visits, said = log.visits, last_words(log.opinions)
        pairs = paired(visits.user_keys[owners_of(visits.event_offsets)], visits.items)
        pairs, pair_of = np.unique(pairs, return_inverse=True)
        latest = np.zeros(len(pairs), np.int64)
        np.maximum.at(latest, pair_of, visits.item_times.clip(max=now))

        verdicts = RatingScale.of(said.users, said.opinions).verdicts(said.opinions)
        counts = ~np.isin(pairs, paired(said.users, said.items)[verdicts < CLEARLY_LOW])
        keys, item_of = np.unique(pairs[counts] & (2**32 - 1), return_inverse=True)
        # Summed as logarithms, since an old item's count is too small for a float.
        log_counts = np.full(len(keys), -np.inf)
        ages = latest.max(initial=0) - latest[counts]
        np.logaddexp.at(log_counts, item_of, -np.log(2) * ages / HALF_LIFE)
        return cls(keys, log_counts.round(9))  # so that equal counts tie, in whatever order summed

    def scores(self, user: UserState, catalogue: Catalogue, models: Models) -> Floats:
        scores = np.full(len(catalogue), self.log_counts.min(initial=0) - 1)
        is_known = self.keys < len(catalogue)
        scores[self.keys[is_known]] = self.log_counts[is_known]
        return scores
