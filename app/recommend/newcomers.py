"""Gets new items seen, at a bounded cost in hits."""

import zlib

import numpy as np

from app import times
from app.arrays import Floats, Ints
from app.data.catalogue import UNSET
from app.data.history import History
from app.data.users import UserState
from app.models.trade_off.model import LIST_LENGTH
from app.recommend.published import Published
from app.recommend.selection import best

NEW_FOR, NEWCOMERS_SHARE = 7 * times.DAY, 0.5  # of the budget, while there are any
SUITED_DEVIATIONS = 0.5  # above the mean likeness to the user's latest items
LATEST_ITEMS = 30


def newcomers(published: Published, now: int) -> Ints:
    """Described items that are lately published or added, and that few have opened."""
    catalogue, neighbours = published.catalogue, published.neighbours
    recent = np.flatnonzero(catalogue.born_at > now - NEW_FOR)
    is_added = catalogue.created_at[recent] > neighbours.settled_at
    is_dated = catalogue.published_at[recent] != UNSET
    keys = recent[(is_added | is_dated) & catalogue.is_described[recent]]
    is_new = neighbours.familiarity(len(catalogue))[keys] < 0.5
    return keys[is_new & (catalogue.born_at[keys] <= now)]


def make_room(
    scores: Floats, user: UserState, published: Published, new_items: Ints, budget: float
) -> None:
    """Give the last place to a new item that suits the user, for as many users as can be afforded.

    That place has at most its even share of the hits. The user's id decides whether they get one.
    """
    rng, catalogue = np.random.default_rng(zlib.crc32(user.user_id.encode())), published.catalogue
    new_items = new_items[scores[new_items] > -np.inf]
    if rng.random() >= budget * LIST_LENGTH or len(new_items) == 0:
        return
    listed = best(scores, catalogue.id_ranks, LIST_LENGTH)
    if len(listed) < LIST_LENGTH or np.isin(listed, new_items).any():
        return

    suited, deviations = _suited(user.history, published, new_items)
    if len(suited):
        # Each user leans to other ones, so that new items share the room.
        leanings = (suited * rng.random() * 1_000) % 1
        chosen = suited[np.argmax(np.log1p(deviations) + leanings)]
        scores[chosen] = np.nextafter(scores[listed[-1]], np.inf)


def _suited(history: History, published: Published, new_items: Ints) -> tuple[Ints, Floats]:
    """Those that are like the user's latest items and that they have not met, and how alike."""
    catalogue, rejected = published.catalogue, published.rating_scale.rejected(history.opinions)
    latest = np.setdiff1d(history.openings.items[-LATEST_ITEMS:], rejected)
    likeness = published.neighbours.by_content(catalogue, latest[latest < len(catalogue)])
    spread = likeness.std()
    deviations = (likeness[new_items] - likeness.mean()) / (spread or 1)
    stands_out = (deviations >= SUITED_DEVIATIONS) | (spread == 0)
    is_met = np.isin(new_items, np.append(history.seen, history.passed_over[0]))
    is_suited = (likeness[new_items] > 0) & stands_out & ~is_met
    return new_items[is_suited], deviations[is_suited]
