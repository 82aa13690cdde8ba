"""The default list: what the user would open now, with as much utility as the budget allows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.arrays import Floats, Ints
from app.data.users import UserState
from app.models.quick.model import QuickModel
from app.models.ranker.model import Ranker
from app.models.returns.model import ReturnsModel
from app.models.trade_off.model import TradeOff
from app.models.transformer.model import Transformer
from app.recommend.defaults import ListDefaults
from app.recommend.newcomers import NEWCOMERS_SHARE, make_room, newcomers
from app.recommend.published import Published
from app.recommend.signals import sink_already_served, sink_passed_over, sink_rejected_kinds

HITS = 10


@dataclass(frozen=True)
class Balancer:
    """For any number of users at one moment. It needs the quick model."""

    published: Published
    defaults: ListDefaults
    now: int
    when_shown: bool = False  # the caller will show these items whatever their order

    def chances(self, user: UserState) -> tuple[Floats, str]:
        """Log-probabilities of opening each item now, and the name of the model that gave them."""
        catalogue, models, history = self.published.catalogue, self.published.models, user.history
        if ranker := models.get(Ranker):
            moment = ranker.present(history, self.now)
            scores = ranker.chances([history], [moment], len(catalogue), models, self.when_shown)[
                0
            ].of_all()
            is_mid_visit = moment - history.openings.times.max(initial=0) <= ranker.visit_gap
        else:  # after an upgrade, until the first refit
            scores, is_mid_visit = models[QuickModel].scores(user, catalogue, models), True

        # The transformer knows the next event and the group, but nothing of breaks.
        transformer = models.get(Transformer)
        if transformer and transformer.is_published:
            context = (
                transformer.context(user) if is_mid_visit or transformer.has_circle(user) else None
            )
            if context is not None:
                return transformer.blended(context, scores), Transformer.NAME
        return scores, QuickModel.NAME

    def discounted(self, chances: Floats, discount: float) -> Floats:
        """At 1, the biggest hits start level, and the user's own taste picks among them."""
        return chances - discount * self._head_starts if discount else chances

    @cached_property
    def _head_starts(self) -> Floats:
        """How far each item is ahead of the last of the hits, for a stranger."""
        chances, _ = self.chances(UserState())
        return (chances - np.sort(chances)[-HITS:].min(initial=0)).clip(min=0)

    def balance(self, chances: Floats, user: UserState, left_out: Ints) -> Floats:
        """`left_out` are the items that none of this user's lists may hold."""
        catalogue, models = self.published.catalogue, self.published.models
        scores, returns = chances, models.get(ReturnsModel)
        for_newcomers = NEWCOMERS_SHARE * self.defaults.hit_budget if len(self._newcomers) else 0
        weight = self._utility_weight(self.defaults.hit_budget - for_newcomers)
        if (
            weight
            and returns
            and (utilities := returns.scores(user, catalogue, models)) is not None
        ):
            scores = utilities if weight == np.inf else chances + weight * utilities
        sink_passed_over(scores, user.history)
        sink_already_served(scores, user, self.published.fatigue)
        sink_rejected_kinds(scores, user.history, self.published)
        scores[left_out] = -np.inf
        if for_newcomers:
            make_room(scores, user, self.published, self._newcomers, for_newcomers)
        return scores

    def _utility_weight(self, budget: float) -> float:
        if self.defaults.utility_weight is not None:
            return self.defaults.utility_weight
        models = self.published.models
        trade_off = models.get(TradeOff)
        if trade_off is None or models[ReturnsModel].basis == "taste":
            return 0
        # Where picks cannot be predicted, no list has more hits than another: utility is free.
        return trade_off.weight(budget) if models[Ranker].check.is_predictable else np.inf

    @cached_property
    def _newcomers(self) -> Ints:
        return newcomers(self.published, self.now)
