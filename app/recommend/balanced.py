"""The default list: what the user would open now, with as much utility as the budget allows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.arrays import Floats, Ints
from app.data.history import History
from app.data.users import UserState
from app.models.interface import LIST_LENGTH
from app.models.quick.model import QuickModel
from app.models.ranker.chances import Chances
from app.models.ranker.model import Ranker
from app.models.returns.model import ReturnsModel
from app.models.trade_off.model import TradeOff
from app.models.transformer.blending import Prediction
from app.models.transformer.model import Transformer
from app.recommend.defaults import ListDefaults
from app.recommend.newcomers import NEWCOMERS_SHARE, make_room, newcomers, offered
from app.recommend.published import Published
from app.recommend.signals import sink_already_served, sink_passed_over, sink_rejected_kinds


@dataclass(frozen=True)
class Scored:
    """In a large catalogue, perhaps only the likely items have scores so far."""

    values: Floats  # (items,)
    model: str
    among: Ints | None = None  # those that do; None for all
    ceiling: float = -np.inf  # that none of the others would pass


@dataclass(frozen=True)
class Balancer:
    """For any number of users at one moment. It needs the quick model."""

    published: Published
    defaults: ListDefaults
    now: int
    when_shown: bool = False  # the caller will show these items whatever their order

    def foresee(self, users: Sequence[UserState]) -> None:
        """Work out these users' chances together, in place of any that were foreseen before."""
        self._foreseen.clear()
        models, histories = self.published.models, list(dict.fromkeys(u.history for u in users))
        if histories and (ranker := models.get(Ranker)):
            moments = [ranker.present(history, self.now) for history in histories]
            n_items = len(self.published.catalogue)
            chances = ranker.chances(histories, moments, n_items, models, self.when_shown)
            self._foreseen.update(zip(histories, chances, strict=True))
        self._predicted.clear()
        if heard := list(filter(self._hears_transformer, users)):
            askers = ((user.key, user.history) for user in heard)
            self._predicted.update(zip(askers, models[Transformer].foresee(heard), strict=True))

    @cached_property
    def _predicted(self) -> dict[tuple[int, History], Prediction | None]:
        return {}

    @cached_property
    def _foreseen(self) -> dict[History, Chances]:
        return {}

    def chances(self, user: UserState, needed: Ints | None = None) -> Scored:
        """Log-probabilities of opening each item now: all, or the likely and the needed ones."""
        catalogue, models, history = self.published.catalogue, self.published.models, user.history
        if (ranker := models.get(Ranker)) is None:  # after an upgrade, until the first refit
            return self._blended(user, models[QuickModel].scores(user, catalogue, models))
        if (chances := self._foreseen.get(history)) is None:
            moment = ranker.present(history, self.now)
            [chances] = ranker.chances([history], [moment], len(catalogue), models, self.when_shown)
        if self._hears_transformer(user):
            return self._blended(user, chances.of_all())
        if needed is None or chances.is_whole:
            return Scored(chances.of_all(), QuickModel.NAME)
        among = np.append(chances.likely_keys, needed)
        return Scored(chances.of_likely(needed), QuickModel.NAME, among, chances.ceiling)

    def _hears_transformer(self, user: UserState) -> bool:
        """It knows the next event and the group, but nothing of breaks."""
        models, history = self.published.models, user.history
        transformer, ranker = models.get(Transformer), models.get(Ranker)
        if transformer is None or not transformer.is_published:
            return False
        if ranker is None or transformer.has_circle(user):
            return True
        silence = ranker.present(history, self.now) - history.openings.times.max(initial=0)
        return bool(silence <= ranker.visit_gap)

    def _blended(self, user: UserState, scores: Floats) -> Scored:
        if self._hears_transformer(user):
            transformer = self.published.models[Transformer]
            asker = user.key, user.history
            [prediction] = (
                [self._predicted[asker]]
                if asker in self._predicted
                else transformer.foresee([user])
            )
            if prediction is not None:
                return Scored(transformer.blended(prediction, scores), Transformer.NAME)
        return Scored(scores, QuickModel.NAME)

    @cached_property
    def _head_starts(self) -> Floats:
        """How far each item is ahead of the last of the hits, for a stranger."""
        chances = self.chances(UserState()).values
        return (chances - np.sort(chances)[-LIST_LENGTH:].min(initial=0)).clip(min=0)

    def balance(
        self, user: UserState, left_out: Ints, discount: float, needed: Ints | None
    ) -> Scored:
        """`left_out` are the items that none of this user's lists may hold.

        With a `discount` of 1 the biggest hits start level, and the user's taste picks among them.
        """
        published, catalogue = self.published, self.published.catalogue
        new_items, budget = newcomers(published, self.now), self.defaults.hit_budget
        for_newcomers = NEWCOMERS_SHARE * budget if len(new_items) else 0
        choices = offered(user, new_items, for_newcomers)
        weight = self._utility_weight(budget - for_newcomers)
        needed = None if needed is None or weight == np.inf else np.append(needed, choices)
        scored = self.chances(user, needed)
        scores, among, ceiling = scored.values, scored.among, scored.ceiling
        if discount:
            scores -= discount * self._head_starts
        returns = published.models.get(ReturnsModel)
        if weight and returns and (utility := returns.utility(user, catalogue)) is not None:
            utilities = catalogue.vectors.products(utility, among)
            if weight == np.inf:
                scores = utilities
            else:
                scores[slice(None) if among is None else among] += weight * utilities
                ceiling += weight * float(np.linalg.norm(utility))
        sink_passed_over(scores, user.history)
        sink_already_served(scores, user, published.fatigue)
        sink_rejected_kinds(scores, user.history, published, among)
        scores[left_out] = -np.inf
        make_room(scores, user, published, choices, new_items)
        return Scored(scores, scored.model, among, ceiling)

    def _utility_weight(self, budget: float) -> float:
        if self.defaults.utility_weight is not None:
            return self.defaults.utility_weight
        models = self.published.models
        trade_off = models.get(TradeOff)
        if trade_off is None or models[ReturnsModel].basis == "taste":
            return 0
        # Where picks cannot be predicted, no list has more hits than another: utility is free.
        return trade_off.weight(budget) if models[Ranker].check.is_predictable else np.inf
