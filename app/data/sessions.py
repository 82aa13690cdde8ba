"""Cuts a user's items into content sessions: runs in which one category dominates.

The first category to be counted three times dominates. When a second reaches three, the session
ends after the dominant one's last item, and counting starts again from there.
"""

from collections.abc import Sequence

import numpy as np

from app.arrays import Floats, Ints

DOMINANT_COUNT = 3
NO_LABEL = -1


def session_starts(labels: Sequence[int]) -> Ints:
    """For each item, where the current session starts going by that item and earlier ones alone.

    A cut is only known some items after it lies, so the distinct values are the final cuts.
    """
    starts: list[int] = []
    counts: dict[int, int] = {}
    start, place, dominant, last_dominant = 0, 0, NO_LABEL, 0
    for newest in range(len(labels)):
        while place <= newest:
            label = labels[place]
            counts[label] = counts.get(label, 0) + 1
            if label != NO_LABEL and counts[label] >= DOMINANT_COUNT:
                if dominant not in (NO_LABEL, label):
                    start = place = last_dominant + 1
                    counts, dominant = {}, NO_LABEL
                    continue
                dominant, last_dominant = label, place
            place += 1
        starts.append(start)
    return np.array(starts, np.int64)


def labels_of(first_categories: Ints, topic_scores: Floats) -> Ints:  # scores: (items, topics)
    """An item's first category, or else the topic nearest its vector. Topics are odd numbers."""
    labels = np.where(first_categories < 0, NO_LABEL, 2 * first_categories)
    by_topic = (labels == NO_LABEL) & topic_scores.any(axis=1)
    if by_topic.any():
        labels[by_topic] = 2 * topic_scores[by_topic].argmax(axis=1) + 1
    return labels
