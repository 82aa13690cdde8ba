"""Gets new items seen, at a bounded cost in hits."""

import zlib

import numpy as np

from app import times
from app.arrays import Floats, Ints
from app.data.catalogue import UNSET
from app.data.history import History
from app.data.users import UserState
from app.models.interface import LIST_LENGTH
from app.recommend.published import Published
from app.recommend.selection import best

NEW_FOR, NEWCOMERS_SHARE = 7 * times.DAY, 0.5  # of the budget, while there are any
SUITED_DEVIATIONS = 0.5  # above the mean likeness to the user's latest items
LATEST_ITEMS, MOST_WEIGHED = 30, 1_000


def newcomers(published: Published, now: int) -> Ints:
    """Described items that are lately published or added, and that few have opened. Ascending."""
    moment = now // times.MINUTE, published.catalogue.availability(now).since
    if (kept := published.kept.get("newcomers")) is None or kept[0] != moment:
        kept = published.kept["newcomers"] = moment, _newcomers(published, now)
    return kept[1]


def _newcomers(published: Published, now: int) -> Ints:
    catalogue, neighbours = published.catalogue, published.neighbours
    recent = np.flatnonzero(catalogue.born_at > now - NEW_FOR)
    is_added = catalogue.created_at[recent] > neighbours.settled_at
    is_dated = catalogue.published_at[recent] != UNSET
    keys = recent[(is_added | is_dated) & catalogue.is_described[recent]]
    is_out = catalogue.published_at[keys] <= now
    return keys[(neighbours.familiarity(keys) < 0.5) & is_out]


def _lots(user: UserState) -> Floats:
    return np.random.default_rng(zlib.crc32(user.user_id.encode())).random(2)


def offered(user: UserState, new_items: Ints, budget: float) -> Ints:
    """Those that may get this user's last place, for as many users as can be afforded.

    That place has at most its even share of the hits. The user's id decides whether they get one.
    """
    if len(new_items) == 0 or (lots := _lots(user))[0] >= budget * LIST_LENGTH:
        return new_items[:0]
    step = 1 + len(new_items) // MOST_WEIGHED
    return new_items[int(lots[1] * step) :: step]


def make_room(
    scores: Floats, user: UserState, published: Published, choices: Ints, new_items: Ints
) -> None:
    """Give the last place to one of the choices that suits the user, unless it has a new item."""
    if len(choices := choices[scores[choices] > -np.inf]) == 0:
        return
    listed = best(scores, published.catalogue.id_ranks, LIST_LENGTH)
    is_new = new_items.take(new_items.searchsorted(listed), mode="clip") == listed
    if len(listed) < LIST_LENGTH or is_new.any():
        return

    suited, deviations = _suited(user.history, published, choices)
    if len(suited):
        # Each user leans to other ones, so that new items share the room.
        leanings = (suited * _lots(user)[1] * 1_000) % 1
        chosen = suited[np.argmax(np.log1p(deviations) + leanings)]
        scores[chosen] = np.nextafter(scores[listed[-1]], np.inf)


def _suited(history: History, published: Published, new_items: Ints) -> tuple[Ints, Floats]:
    """Those that are like the user's latest items and that they have not met, and how alike."""
    catalogue, rejected = published.catalogue, published.rating_scale.rejected(history.opinions)
    latest = np.setdiff1d(history.openings.items[-LATEST_ITEMS:], rejected)
    among = np.append(new_items, np.arange(0, len(catalogue), 1 + len(catalogue) // MOST_WEIGHED))
    likeness = published.neighbours.by_content(catalogue, latest[latest < len(catalogue)], among)
    likeness, usual = np.split(likeness, [len(new_items)])
    deviations = (likeness - usual.mean()) / (usual.std() or 1)
    stands_out = (deviations >= SUITED_DEVIATIONS) | (usual.std() == 0)
    is_met = np.isin(new_items, np.append(history.seen, history.passed_over[0]))
    is_suited = (likeness > 0) & stands_out & ~is_met
    return new_items[is_suited], deviations[is_suited]
