"""What utility costs:  the expected hits of the top 10 by log P(opened) + weight · u²·v

One weight serves all users. Holding each user to the budget would buy half as much, since utility
is cheap for some and dear for others.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from app.arrays import Floats
from app.data.catalogue import Catalogue
from app.data.history import histories_of
from app.data.splits import sample_users, since, split_time
from app.data.users import UserState
from app.models.corpus import Corpus
from app.models.interface import LIST_LENGTH, Model, Models
from app.models.item_vectors.model import ItemVectors
from app.models.quick.model import QuickModel
from app.models.ranker.model import Ranker
from app.models.returns.model import ReturnsModel

WEIGHTS = np.append(0, np.geomspace(0.02, 50, 28))
# It is measured on some of the users who were active in the last part of the log.
MOST_USERS, MOST_VISITS, ACTIVE_AFTER_SHARE = 300, 200_000, 0.8
USUAL_BUDGET = 0.05
SPENT_SHARE = 0.85  # of a budget, since the costs are estimates


@dataclass(frozen=True)
class TradeOff(Model):
    NAME, FORMAT = "trade_off", 1
    NEEDS = (ItemVectors, ReturnsModel, QuickModel, Ranker)

    # The share of hits lost at each of WEIGHTS, with repeats or without, whichever is more.
    # It is empty while utility rests on taste.
    costs: Floats

    @classmethod
    def fit(cls, corpus: Corpus, models: Models) -> Self:
        returns, visits = models[ReturnsModel], corpus.shared_log.visits
        if returns.basis == "taste" or len(visits.items) == 0:
            return cls(np.zeros(0))
        active = since(visits, split_time(visits, ACTIVE_AFTER_SHARE)).user_keys
        visits = visits.take(np.searchsorted(visits.user_keys, active))
        visits = sample_users(visits, most_users=MOST_USERS, most_visits=MOST_VISITS)
        catalogue = models.attach(corpus.catalogue)
        fits = returns.fit_users(visits, catalogue.vectors, corpus.device)
        histories = histories_of(replace(corpus.shared_log, visits=visits), visits.user_keys)

        hits, unlisted = np.zeros((2, len(WEIGHTS))), catalogue.availability(corpus.now).unlisted
        for history, (_, utility) in zip(histories, np.nan_to_num(fits.vectors), strict=True):
            scores = models[Ranker].scores(UserState(history=history), catalogue, models)
            utilities = catalogue.vectors.products(utility)
            for row, left_out in zip(hits, (unlisted, history.seen), strict=True):
                scores[left_out] = -np.inf
                row += _expected_hits(scores, utilities)
        kept = np.divide(hits, hits[:, :1], out=np.ones_like(hits), where=hits[:, :1] > 0)
        return cls(np.maximum.accumulate(1 - kept.min(axis=0)))

    def weight(self, budget: float) -> float:
        """The largest that can be afforded."""
        if len(self.costs) == 0 or budget == 0:
            return 0.0
        return float(np.interp(SPENT_SHARE * budget, self.costs, WEIGHTS))

    def scores(self, user: UserState, catalogue: Catalogue, models: Models) -> Floats:
        """With the whole of the usual budget spent on utility."""
        scores = models[Ranker].scores(user, catalogue, models)
        utilities = models[ReturnsModel].scores(user, catalogue, models)
        return scores if utilities is None else scores + self.weight(USUAL_BUDGET) * utilities


def _expected_hits(scores: Floats, utilities: Floats) -> Floats:  # (weights,)
    """Scores are log-probabilities among the items that are not left out, up to a constant."""
    if scores.max() == -np.inf:
        return np.zeros(len(WEIGHTS))
    chances, count = softmax(scores), min(LIST_LENGTH, len(scores))
    # An item that ten others beat in both ways is in no list, and that is nearly all of them.
    least_utility = utilities[np.argpartition(scores, -count)[-count:]].min()
    least_score = scores[np.argpartition(utilities, -count)[-count:]].min()
    items = np.flatnonzero((utilities >= least_utility) & (scores >= least_score))
    totals = scores[items] + WEIGHTS[:, None] * utilities[items]
    count = min(count, len(items))
    return chances[items[np.argpartition(totals, -count)[:, -count:]]].sum(axis=1)
