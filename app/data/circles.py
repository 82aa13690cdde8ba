"""A circle is the users whose events may steer each other's lists: a group, or a part of one."""

import numpy as np

from app.arrays import Ints

LEAST_CIRCLE = 5  # in a smaller one, a list would show what one person did
CIRCLE_SIZE = 48  # on average, at most


def circle_count(group_size: int | Ints) -> Ints:
    """A large group is dealt into this many circles, by a hash of each user's key."""
    return np.maximum(-(-group_size // CIRCLE_SIZE), 1)
