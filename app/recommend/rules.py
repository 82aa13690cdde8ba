"""Which items a list may hold, and which a scenario favours."""

from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from app import times
from app.arrays import Bools, Floats, Ints
from app.data.catalogue import Catalogue
from app.data.filters.masks import Evaluation
from app.data.filters.syntax import is_constant, parse, reads_user
from app.data.history import History
from app.data.users import UserState
from app.recommend.published import Published
from app.recommend.request import ListRequest

LEAST_LEAD = 0.01  # of the range of scores, so that a boost can lift even the last item
MOST_KEPT_MASKS = 32  # of a byte an item


@dataclass(frozen=True)
class Rules:
    """At one moment, for any number of users."""

    catalogue: Catalogue
    now: int
    _for_everyone: dict[tuple[str, int | None], Bools] = field(default_factory=dict)

    def unavailable(self, request: ListRequest) -> Ints:
        availability = self.catalogue.availability(self.now)
        if request.candidates is None:
            return availability.unlisted
        # The caller vouches for them, so they need not have been posted.
        is_allowed = np.zeros(len(self.catalogue), bool)
        is_allowed[self.catalogue.keys_of(request.candidates)] = True
        return np.flatnonzero(~(is_allowed & availability.live))

    def passing(self, request: ListRequest, user: UserState) -> Bools | None:
        """The items that meet every rule about what they are. None if there is no such rule."""
        catalogue = self.catalogue
        masks = [self._mask(user.filter, request, user)] if user.filter else []
        for rules in request.restrictions:
            masks += [self._mask(text, request, user) for text in rules.filter]
            if rules.category:
                masks.append(catalogue.in_categories(rules.category))
            if rules.exclude_category:
                masks.append(~catalogue.in_categories(rules.exclude_category))
            if rules.max_age_days is not None:
                masks.append(catalogue.born_at >= self.now - rules.max_age_days * times.DAY)
        return reduce(np.logical_and, masks) if masks else None

    def restrict(
        self, scores: Floats, passing: Bools | None, request: ListRequest, user: UserState
    ) -> Floats:
        """With -inf for the items that do not pass, or that the request excludes."""
        for rules in request.restrictions:
            scores[self.catalogue.keys_of(rules.exclude)] = -np.inf
            for event_type in rules.exclude_type:
                keys = user.items_by_type.get(event_type.lower(), [])
                scores[[key for key in keys if key < len(scores)]] = -np.inf
        if passing is not None:
            # A ceiling of ±inf, which is several times faster than assigning through the mask.
            np.minimum(scores, (passing - np.float32(0.5)) * np.inf, out=scores)
        return scores

    def boost(
        self, scores: Floats, are_logs: bool, request: ListRequest, user: UserState
    ) -> Floats:
        """A factor multiplies a chance or a count, or else a score's lead over the lowest."""
        if not request.boosts:
            return scores
        factors = np.ones(len(scores))
        for boost in request.boosts:
            factors[self._mask(boost["filter"], request, user)] *= boost["factor"]
        if are_logs:
            return scores + np.log(factors)
        listed = scores[scores > -np.inf]
        if len(listed) == 0:
            return scores
        floor = listed.min() - LEAST_LEAD * (np.ptp(listed) or 1)
        return np.where(factors == 1, scores, floor + factors * (scores - floor))

    def _mask(self, text: str, request: ListRequest, user: UserState) -> Bools:
        source, kept = self.catalogue.key_of(request.similar_to or ""), self.catalogue.kept_masks
        if (mask := kept.get(text, self._for_everyone.get((text, source)))) is None:
            tree = parse(text)
            mask = Evaluation(self.catalogue, self.now, user.attributes, source).passing(tree)
            if is_constant(tree):
                if len(kept) >= MOST_KEPT_MASKS:
                    kept.clear()
                kept[text] = mask
            elif text != user.filter and not reads_user(tree):
                self._for_everyone[text, source] = mask
        return mask


def is_filtered(request: ListRequest, user: UserState) -> bool:
    """Whether any rule is about what items are."""
    return bool(user.filter) or any(
        rules.filter or rules.category or rules.exclude_category or rules.max_age_days is not None
        for rules in request.restrictions
    )


def admits_unknown_item(item_id: str, request: ListRequest, user: UserState) -> bool:
    """Nothing could show that it passes a filter."""
    is_excluded = any(item_id in rules.exclude for rules in request.restrictions)
    return not is_excluded and not is_filtered(request, user)


def left_out_for_user(published: Published, history: History, exclude_seen: bool) -> Ints:
    keys = history.seen if exclude_seen else history.seen[:0]
    if len(history.opinions.items):
        keys = np.append(keys, published.rating_scale.rejected(history.opinions))
    return keys[keys < len(published.catalogue)]
