"""The quick model of a log."""

import numpy as np

from app import times
from app.data.openings import Openings
from app.data.splits import latest
from app.data.visits import Visits
from app.models.descriptions import Descriptions
from app.models.quick.mixing import fit_quick
from app.models.quick.model import QuickModel

MOST_EVENTS = 3_000_000  # the latest ones


def learn_quick(items: Descriptions, visits: Visits) -> QuickModel:
    is_unopened = np.bincount(visits.items, minlength=len(items)) == 0
    is_fresh = is_unopened & (items.published_at > max(visits.newest - times.DAY, 0))
    openings = Openings.of(latest(visits, MOST_EVENTS))
    return fit_quick(openings, items.contents(), np.flatnonzero(is_fresh))
