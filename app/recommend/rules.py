"""Which items a list may hold."""

import numpy as np

from app import times
from app.arrays import Ints
from app.data.catalogue import Catalogue
from app.data.history import History
from app.recommend.published import Published
from app.recommend.request import ListRequest


def left_out_for_everyone(catalogue: Catalogue, request: ListRequest, now: int) -> Ints:
    availability = catalogue.availability(now)
    if request.candidates is None:
        parts = [availability.unlisted]
    else:  # the caller vouches for them, so they need not have been posted
        is_allowed = np.zeros(len(catalogue), bool)
        is_allowed[catalogue.keys_of(request.candidates)] = True
        parts = [np.flatnonzero(~(is_allowed & availability.live))]
    if request.category:
        parts.append(np.flatnonzero(~catalogue.in_categories(request.category)))
    if request.exclude_category:
        parts.append(np.flatnonzero(catalogue.in_categories(request.exclude_category)))
    if request.max_age_days is not None:
        parts.append(np.flatnonzero(catalogue.born_at < now - request.max_age_days * times.DAY))
    if request.exclude:
        parts.append(catalogue.keys_of(request.exclude))
    return np.concatenate(parts)


def left_out_for_user(published: Published, history: History, exclude_seen: bool) -> Ints:
    keys = published.rating_scale.rejected(history.opinions)
    if exclude_seen:
        keys = np.append(keys, history.seen)
    return keys[keys < len(published.catalogue)]
