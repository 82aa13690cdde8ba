"""What is known of a user when their list is made, and who is in which arm of an experiment."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from app.arrays import Bools, Ints
from app.data.attributes import Attributes
from app.data.history import NO_HISTORY, History


@dataclass(frozen=True)
class UserState:
    """The defaults are those of a stranger."""

    user_id: str = ""
    key: int = 0
    history: History = NO_HISTORY
    recent: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # just seen, not stored
    peers: dict[int, History] = field(default_factory=dict)  # the rest of their circle, by key
    fit: bytes | None = None  # what the return-time model has stored for them
    attributes: Attributes = field(default_factory=dict)
    filter: str | None = None  # it holds for all their lists
    # For the event types that the request excludes, in lower case: the items with such an event.
    items_by_type: dict[str, list[int]] = field(default_factory=dict)
    # What they were served before today: each list's age in days, and its int32 item keys.
    earlier_lists: Sequence[tuple[int, bytes]] = ()


@dataclass(frozen=True)
class Assignments:
    user_keys: Ints  # ascending
    arms: list[str]
    assigned_at: Ints
    is_dealt: Bools  # by the experiment; callers chose the rest
    sizes: Ints  # of their logs
