"""Ranks items by the chance that a user opens them now, with weights learned by replaying that.

    logit(item) = context(history, moment) · weights · features(history, item)

The context says whether a visit is under way, and how long the break and the history are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from app.arrays import Floats
from app.data.catalogue import NEVER, Catalogue
from app.data.clock import present
from app.data.events import IMPRESSION_CODE
from app.data.history import Histories, History
from app.data.opinions import RatingScale
from app.data.users import UserState
from app.models.corpus import Corpus
from app.models.interface import Model, Models
from app.models.quick.model import MOST_EVENTS, QuickModel
from app.models.ranker.chances import Chances, Layout
from app.models.ranker.check import Check
from app.models.ranker.crowd import Crowd, CrowdCounter
from app.models.ranker.features import RankingFeatures, Situation
from app.models.ranker.fitting import Weights, fit_ranker
from app.models.ranker.pool import Pool
from app.models.ranker.replay import Past


@dataclass(frozen=True)
class Ranker(Model):
    NAME, FORMAT = "ranker", 1
    NEEDS = (QuickModel,)

    crowd: Crowd
    weights: Weights
    check: Check
    scale: RatingScale
    visit_gap: int
    newest: int  # the time of the log's last event

    @classmethod
    def fit(cls, corpus: Corpus, models: Models) -> Self:
        quick, log = models[QuickModel], corpus.shared_log.latest(MOST_EVENTS)
        past = Past(
            histories=Histories(log),
            numbers=quick.numbers(len(corpus.catalogue)),
            scale=RatingScale.of(log.opinions.users, log.opinions.opinions),
            visit_gap=corpus.recipe.visit_rules.gap,
        )
        counter = CrowdCounter(
            openings=past.numbered(past.histories.openings),
            user_keys=log.visits.user_keys,
            impressions=past.numbered(log.weightless.take(log.weightless.types == IMPRESSION_CODE)),
            opinions=past.numbered(log.opinions),
            scale=past.scale,
        )
        weights, check = fit_ranker(list(past.replays(counter, quick.statistics.contents)))
        return cls(
            crowd=counter.before(NEVER),
            weights=weights,
            check=check,
            scale=past.scale,
            visit_gap=past.visit_gap,
            newest=min(log.visits.newest, corpus.now),
        )

    def scores(self, user: UserState, catalogue: Catalogue, models: Models) -> Floats:
        """As at the end of the log."""
        return self.log_probabilities(user.history, self.newest, len(catalogue), models)

    def present(self, history: History, now: int) -> int:
        return present(max(self.newest, int(history.openings.times.max(initial=0))), now)

    def log_probabilities(
        self, history: History, moment: int, n_items: int, models: Models
    ) -> Floats:
        [chances] = self.chances([history], [moment], n_items, models)
        return chances.of_all()

    def chances(
        self,
        histories: Sequence[History],
        moments: Sequence[int],
        n_items: int,
        models: Models,
        when_shown: bool = False,
    ) -> list[Chances]:
        """Many histories at once cost far less than each alone."""
        quick, weights = models[QuickModel], self.weights
        numbers, layout = quick.numbers(n_items), self._layout(quick)
        situations = [
            Situation.of(history, moment, numbers, self.scale, self.visit_gap)
            for history, moment in zip(histories, moments, strict=True)
        ]
        stack = [weights.among_unseen, weights.among_all]
        if is_shown := bool(when_shown and weights.when_shown.size):
            stack = [weights.when_shown]
        features = RankingFeatures(quick.statistics, self.crowd, situations)
        logits = features.logits(np.array(stack), layout.pool, unopened_last=not is_shown)
        return [Chances.of(one, layout, n_items) for one in logits]

    def _layout(self, quick: QuickModel) -> Layout:
        if not self._layouts or self._layouts[0].quick is not quick:
            pool = Pool.of(quick.statistics, self.crowd)
            self._layouts[:] = [Layout(quick, pool, quick.keys(pool.head))]
        return self._layouts[0]

    @cached_property
    def _layouts(self) -> list[Layout]:
        return []
