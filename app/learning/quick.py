"""The quick model of a log."""

import numpy as np

from app import times
from app.learning.descriptions import Descriptions
from app.nextitem.mixing import fit_quick
from app.nextitem.openings import Openings
from app.nextitem.quick import QuickModel
from app.sessions.splits import latest
from app.sessions.visits import Visits

MOST_EVENTS = 3_000_000  # the latest ones


def learn_quick(items: Descriptions, visits: Visits) -> QuickModel:
    is_unopened = np.bincount(visits.items, minlength=len(items)) == 0
    is_fresh = is_unopened & (items.published_at > max(visits.newest - times.DAY, 0))
    openings = Openings.of(latest(visits, MOST_EVENTS))
    return fit_quick(openings, items.contents(), np.flatnonzero(is_fresh))
