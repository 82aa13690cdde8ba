"""Ranks items by the chance that a user opens them now, with weights learned by replaying that.

    logit(item) = context(history, moment) · weights · features(history, item)

The context says whether a visit is under way, and how long the break and the history are.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app import times
from app.arrays import Floats
from app.data.catalogue import NEVER, Catalogue
from app.data.events import IMPRESSION_CODE, Events
from app.data.history import Histories, History
from app.data.influence import earliest_believed
from app.data.opinions import RatingScale
from app.data.splits import latest
from app.data.users import UserState
from app.models.corpus import Corpus
from app.models.interface import Model, Models
from app.models.quick.model import MOST_EVENTS, QuickModel
from app.models.quick.statistics import count_statistics
from app.models.ranker.check import Check
from app.models.ranker.crowd import (
    Crowd,
    CrowdCounter,
)
from app.models.ranker.features import (
    RankingFeatures,
    Situation,
)
from app.models.ranker.fitting import Weights, fit_ranker
from app.models.ranker.replay import Past, Replay

CUTS, SHARE_AHEAD = (0.6, 0.7, 0.8, 0.9), 0.2  # of the log's events
LEAST_REPLAYED_EVENTS = 1_000
LIVE_FOR = 7 * times.DAY  # a log with no event for longer stands still at its last


@dataclass(frozen=True)
class Ranker(Model):
    NAME, FORMAT = "ranker", 1
    NEEDS = (QuickModel,)

    crowd: Crowd
    weights: Weights
    check: Check
    scale: RatingScale
    visit_gap: int
    earliest_believed: int  # these two bound the log's events
    newest: int

    @classmethod
    def fit(cls, corpus: Corpus, models: Models) -> Self:
        quick, log, rng = models[QuickModel], corpus.shared_log, np.random.default_rng(0)
        log = replace(log, visits=latest(log.visits, MOST_EVENTS))
        past = Past(
            histories=Histories(log),
            numbers=quick.numbers(len(corpus.catalogue)),
            scale=RatingScale.of(log.opinions.users, log.opinions.opinions),
            visit_gap=corpus.recipe.visit_rules.gap,
        )
        by_key, blank = past.histories.openings, len(quick.statistics.shares) - 1
        openings = replace(by_key, items=past.numbers[by_key.items])

        def numbered(events: Events) -> Events:
            events = replace(events, items=past.numbers[events.items])
            return events.take(events.items < blank)

        impressions = log.weightless.take(log.weightless.types == IMPRESSION_CODE)
        counter = CrowdCounter(
            openings,
            log.visits.user_keys,
            numbered(impressions),
            numbered(log.opinions),
            past.scale,
        )
        moments, replays = np.append(np.sort(openings.times), NEVER), []
        if len(openings) >= LEAST_REPLAYED_EVENTS:
            cuts = np.unique(moments[[int(share * len(openings)) for share in CUTS]])
            ticks = np.searchsorted(moments, cuts).tolist()
            counted = count_statistics(openings, ticks, quick.statistics.contents)
            for cut, tick, (_, statistics) in zip(cuts.tolist(), ticks, counted, strict=True):
                crowd = counter.before(cut)
                end = moments[min(tick + int(SHARE_AHEAD * len(openings)), len(openings))]
                is_known = np.append(crowd.is_known, np.zeros(len(past.numbers), bool))
                if cases := past.cases(cut, max(end, cut + 1), is_known, rng):
                    replays.append(Replay(statistics, crowd, cases))

        weights, check = fit_ranker(replays, rng)
        return cls(
            crowd=counter.before(NEVER),
            weights=weights,
            check=check,
            scale=past.scale,
            visit_gap=past.visit_gap,
            earliest_believed=earliest_believed(corpus.log.visits),
            newest=min(log.visits.newest, corpus.now),
        )

    def scores(self, user: UserState, catalogue: Catalogue, models: Models) -> Floats:
        """As at the end of the log."""
        return self.log_probabilities(user.history, self.newest, len(catalogue), models)

    def present(self, history: History, now: int) -> int:
        newest = max(self.newest, history.openings.times.max(initial=0))
        return now if now - newest < LIVE_FOR else int(newest)

    def log_probabilities(
        self, history: History, moment: int, n_items: int, models: Models, when_shown: bool = False
    ) -> Floats:
        quick = models[QuickModel]
        numbers = quick.numbers(n_items)
        situation = Situation.of(history, moment, numbers, self.scale, self.visit_gap)
        features = RankingFeatures(quick.statistics, self.crowd, [situation])
        if n_items == 0:
            return np.zeros(0, np.float32)
        if when_shown and self.weights.when_shown.size:
            return _normalised(
                features.logits(self.weights.when_shown, n_items, unopened_last=False)
            )[numbers]
        logits, is_unseen = (
            features.logits(self.weights.among_unseen, n_items),
            np.ones(n_items, bool),
        )
        is_unseen[situation.items] = False
        if is_unseen.all():
            return _normalised(logits)[numbers]
        with_repeats = _normalised(features.logits(self.weights.among_all, n_items))
        if is_unseen.any():
            unseen_share = np.exp(with_repeats[is_unseen]).sum() + 1e-30
            with_repeats[is_unseen] = _normalised(logits[is_unseen]) + np.log(unseen_share)
        return with_repeats[numbers]


def _normalised(logits: Floats) -> Floats:
    logits = logits - logits.max()
    return logits - np.log(np.exp(logits).sum())
