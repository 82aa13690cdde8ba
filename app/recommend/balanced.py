"""The default list: what the user would open now, with as much utility as the budget allows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.arrays import Floats, Ints
from app.data.users import UserState
from app.models.quick.model import QuickModel
from app.models.ranker.model import Ranker
from app.models.returns.model import ReturnsModel
from app.models.transformer.model import Transformer
from app.recommend.budget import NEWCOMERS_SHARE, affordable_weight, make_room, newcomers
from app.recommend.defaults import ListDefaults
from app.recommend.published import Published
from app.recommend.signals import sink_passed_over, sink_rejected_kinds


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
            scores = ranker.log_probabilities(
                history, moment, len(catalogue), models, self.when_shown
            )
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

    def balance(self, chances: Floats, user: UserState, left_out: Ints) -> Floats:
        """`left_out` are the items that none of this user's lists may hold."""
        sinking = np.zeros_like(chances)
        sink_passed_over(sinking, user.history)
        sink_rejected_kinds(sinking, user.history, self.published)
        sinking[left_out] = -np.inf
        scores, budget = chances + sinking, self.defaults.hit_budget
        for_newcomers = NEWCOMERS_SHARE * budget if len(self._newcomers) else 0

        if (utilities := self._utilities(user)) is not None:
            if self.defaults.utility_weight is not None:
                scores += self.defaults.utility_weight * utilities
            elif self._is_utility_free:
                return utilities + sinking
            else:
                ranks = self.published.catalogue.id_ranks
                scores += (
                    affordable_weight(scores, utilities, ranks, budget - for_newcomers) * utilities
                )
        if for_newcomers:
            make_room(scores, user, self.published, self._newcomers, for_newcomers)
        return scores

    def _utilities(self, user: UserState) -> Floats | None:
        """While they rest on taste they add nothing, unless a weight has been set."""
        models = self.published.models
        returns = models.get(ReturnsModel)
        if returns is None or (returns.basis == "taste" and not self.defaults.utility_weight):
            return None
        return returns.scores(user, self.published.catalogue, models)

    @property
    def _is_utility_free(self) -> bool:
        """Where picks cannot be predicted, no list has more hits than another."""
        ranker = self.published.models.get(Ranker)
        return ranker is not None and not ranker.check.is_predictable

    @cached_property
    def _newcomers(self) -> Ints:
        return newcomers(self.published, self.now)
