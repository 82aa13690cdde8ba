"""What a user has turned down counts at once, whether or not the log could teach how much."""

import numpy as np

from app.arrays import Floats, Ints
from app.data.history import History
from app.data.served import staleness
from app.data.users import UserState
from app.recommend.published import Published

FREE_IMPRESSIONS, SINKING_POWER = 2, 2.0
# Everyone rejects a few of what they like, so a kind sinks only as rejections outweigh the rest.
KIND_POWER = 2
BENEFIT_OF_DOUBT = 0.3  # as much likeness to something that they liked
LATEST_LIKED = 200


def sink_passed_over(scores: Floats, history: History) -> None:
    items, counts = history.passed_over
    if len(items) == 0:
        return
    is_known = items < len(scores)
    excess = (counts[is_known] - FREE_IMPRESSIONS).clip(min=0)
    scores[items[is_known]] -= SINKING_POWER * np.log1p(excess)


def sink_already_served(scores: Floats, user: UserState, fatigue: float) -> None:
    if user.earlier_lists:
        items, stale = staleness(user.earlier_lists)
        gives_way = (items >= 0) & (items < len(scores)) & ~np.isin(items, user.history.seen)
        scores[items[gives_way]] -= fatigue * stale[gives_way]


def sink_rejected_kinds(
    scores: Floats, history: History, published: Published, among: Ints | None
) -> None:
    if len(history.opinions.items) == 0:
        return
    if len(rejected := published.rating_scale.rejected(history.opinions)) == 0:
        return
    catalogue = published.catalogue

    def likeness(items: Ints) -> Floats:
        items = items[items < len(catalogue)]
        content = published.neighbours.by_content(catalogue, items, among)
        return content.clip(min=0) + published.neighbours.co_opening(items, len(catalogue), among)

    liked = likeness(np.setdiff1d(history.openings.items[-LATEST_LIKED:], rejected))
    scores[slice(None) if among is None else among] -= np.log1p(
        (likeness(rejected) / (liked + BENEFIT_OF_DOUBT)) ** KIND_POWER
    )
